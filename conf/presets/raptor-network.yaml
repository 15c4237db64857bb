# Tanti et al. (2021), Table 4b: the raptor.
features:
  - {kind: voxel}
  - {kind: histogram, radius: 8, bins: 32, edges: linear}
  - {kind: histogram, scale: 2, radius: 32, bins: 32, edges: linear}
  - {kind: lbp, scale: 1, radius: 28}
classifier: {kind: network, layers: [256, 64], dropout: 0.45, initial_spread: 0.0251, batch_size: 32}
balance: 0
folds: 2
nearness: false
self_training: false
# Not in the paper. `shortcut: null` in a config file leaves every voxel to the classifier.
shortcut: {columns: 32}
