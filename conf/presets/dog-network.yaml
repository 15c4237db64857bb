# Tanti et al. (2021), Table 4b: the dog.
features:
  - {kind: voxel}
  - {kind: histogram, radius: 7, bins: 16, edges: linear}
  - {kind: histogram, scale: 1, radius: 6, bins: 8, edges: linear}
  - {kind: lbp, scale: 1, radius: 18}
classifier: {kind: network, layers: [256, 64], dropout: 0.4, initial_spread: 0.0001, batch_size: 32}
balance: 0
folds: 2
nearness: false
self_training: false
# Not in the paper. `shortcut: null` in a config file leaves every voxel to the classifier.
shortcut: {columns: 32}
