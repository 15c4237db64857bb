# A network's preset changes `default`, whose voxel model can label slices for it. With those, it needs little
# augmentation, which blurs thresholds and fixed widths.
network: {kind: unet, width: 16, depth: 3, neighbours: 6, batch_norm: false}
training:
  epochs: 40
  patience: 30
  finish: 0.5
  learning_rate: 0.002
  model_labelled: 0.75
  augment: {chance: 0.1, contrast: 0}
