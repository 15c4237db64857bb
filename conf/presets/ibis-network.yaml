# Tanti et al. (2021), Table 4b: the ibis.
features:
  - {kind: voxel}
  - {kind: histogram, radius: 7, bins: 8, edges: linear}
  - {kind: histogram, scale: 0, radius: 27, bins: 32, edges: linear}
  - {kind: lbp, scale: 1, radius: 27}
classifier: {kind: network, layers: [64, 128], dropout: 0.25, initial_spread: 0.1585, batch_size: 32}
balance: 0
folds: 2
nearness: false
self_training: false
# Not in the paper. `shortcut: null` in a config file leaves every voxel to the classifier.
shortcut: {columns: 32}
