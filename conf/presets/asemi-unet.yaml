# The U-Net of Tanti et al. (2021). The paper gives neither its width nor its learning rate.
network: {kind: unet}
training:
  patch: 128
  batch_size: 64
  epochs: 100
  steps: null
  optimizer: adadelta
  learning_rate: 1
  decay: false
  loss: cross-entropy
  rare_share: 0
  augment: {chance: 1, flips: [y, x], rotation: 180, scale: 0, elastic: 0, contrast: 0}
  held_out: 0.25
  patience: 100
  finish: 0
