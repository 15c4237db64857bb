features:
  - {kind: voxel}
  - {kind: gaussian, sigmas: [0.7], measures: [value, gradient]}
  - {kind: gaussian, axes: xy, sigmas: [0.5, 1.5, 6], measures: [difference]}
  - {kind: morphology, radius: 1}
  - {kind: morphology, radius: 2}
  - {kind: gaussian, scale: 1, sigmas: [0, 1.2]}
  - {kind: morphology, scale: 1, radius: 2}
  - {kind: morphology, scale: 1, axes: xy, radius: 3}
  - {kind: gaussian, scale: 2, sigmas: [0, 1.2], measures: &all [value, difference, gradient, hessian, slopes, curvatures]}
  - {kind: morphology, scale: 2, radius: 1}
  - {kind: morphology, scale: 2, radius: 4}
  - {kind: gaussian, scale: 4, sigmas: [0, 1.2], measures: *all}
classifier: {kind: xgboost, rounds: 50, depth: 6, learning_rate: 0.3, bins: 127, penalty: 30, focus: 30000}
balance: 0.4
folds: 2
shortcut:
  columns: 16
  student: {kind: perceptron, layers: [16, 8], batches: 10000, penalty: 0.001}
