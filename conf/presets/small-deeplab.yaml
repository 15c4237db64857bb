# The five small networks share a short protocol, for comparing them on a CPU.
network: {kind: deeplab, width: 3, depth: 1, stride: 4, rates: [2, 4], neighbours: 2}
training: {epochs: 12, batch_size: 8, held_out: 0}
