features:
  - {kind: voxel}
  - {kind: gaussian, sigmas: [0.7], measures: [value, gradient]}
  - {kind: morphology, radius: 2}
  - {kind: gaussian, scale: 1, sigmas: [0, 1.2]}
  - {kind: morphology, scale: 1, radius: 2}
  - {kind: gaussian, scale: 2, sigmas: [0, 1.2], measures: &all [value, difference, gradient, hessian, slopes, curvatures]}
  - {kind: morphology, scale: 2, radius: 1}
  - {kind: morphology, scale: 2, radius: 4}
  - {kind: gaussian, scale: 4, sigmas: [0, 1.2], measures: *all}
classifier: {kind: xgboost, rounds: 40, depth: 5, learning_rate: 0.35, bins: 64, penalty: 30, focus: 20000}
folds: 2
shortcut:
  columns: 16
  student: {kind: perceptron, layers: [16, 8], batches: 2500, penalty: 0.003}
