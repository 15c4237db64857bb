# Tanti et al. (2021), Table 4a: the ibis in a jar.
features:
  - {kind: voxel}
  - {kind: histogram, radius: 7, bins: 32, edges: linear}
  - {kind: histogram, scale: 2, radius: 24, bins: 16, edges: linear}
  - {kind: lbp, scale: 0, radius: 30}
classifier: {kind: forest, trees: 64, depth: 16}
balance: 1
folds: 2
nearness: false
self_training: false
# Not in the paper. `shortcut: null` in a config file leaves every voxel to the classifier.
shortcut: {columns: 32}
