# The U-Net of the study of bone around metal implants. The paper gives neither its batch size nor its learning rate.
network: {kind: unet, batch_norm: false}
training:
  patch: 512
  batch_size: 2
  epochs: 50
  steps: null
  learning_rate: 0.0001
  decay: false
  loss: cross-entropy
  rare_share: 0
  augment: {chance: 0}
  held_out: 0.05
  patience: 50
  finish: 0
