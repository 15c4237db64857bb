# Manzatto et al. (2022), Tables 3 and 4. The paper gives no ranges for its augmentations.
network: {kind: resnet}
training:
  patch: 512
  batch_size: 4
  epochs: 100
  steps: null
  learning_rate: 0.0001
  decay: false
  loss: cross-entropy
  weights: median-frequency
  rare_share: 0
  augment: {chance: 0.15, flips: [x], rotation: 15, shift: 0.1, scale: 0.1, elastic: 4, contrast: 0.2}
  held_out: 0.2
  patience: 100
  finish: 0
