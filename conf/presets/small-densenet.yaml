# The five small networks share a short protocol, for comparing them on a CPU.
network: {kind: densenet, width: 6, depth: 3, layers: 2, dropout: 0, neighbours: 2}
training: {epochs: 12, batch_size: 8, held_out: 0}
