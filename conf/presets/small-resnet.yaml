# The five small networks share a short protocol, for comparing them on a CPU.
network: {kind: resnet, width: 8, depth: 3, blocks: 1, neighbours: 2}
training: {epochs: 12, batch_size: 8, held_out: 0}
