# The five small networks share a short protocol, for comparing them on a CPU.
network: {kind: unet, width: 8, depth: 3, neighbours: 2}
training: {epochs: 12, batch_size: 8, held_out: 0}
