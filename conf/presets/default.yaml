features:
  - {kind: voxel}
  - {kind: gaussian, sigmas: [0.7, 1.4]}
  - {kind: gaussian, axes: xy, sigmas: [0.5, 1.5, 6], measures: [difference]}
  - {kind: histogram, radius: 3, bins: 16}
  - {kind: morphology, radius: 1}
  - {kind: morphology, radius: 2}
  - {kind: morphology, radius: 4}
  - {kind: morphology, axes: xy, sigma: 0.8, radius: 2}
  - {kind: morphology, axes: xy, sigma: 0.8, radius: 5}
  - {kind: gaussian, scale: 1, sigmas: [0, 1.2], measures: [value, difference, gradient, hessian, slopes]}
  - {kind: histogram, scale: 1, radius: 6, bins: 16}
  - {kind: morphology, scale: 1, radius: 1}
  - {kind: morphology, scale: 1, radius: 3}
  - {kind: morphology, scale: 1, axes: xy, radius: 6}
  - {kind: gaussian, scale: 2, sigmas: [0, 1.2], measures: &all [value, difference, gradient, hessian, slopes, curvatures]}
  - {kind: histogram, scale: 2, radius: 4, bins: 8}
  - {kind: morphology, scale: 2, radius: 1}
  - {kind: morphology, scale: 2, radius: 3}
  - {kind: morphology, scale: 2, radius: 6}
  - {kind: gaussian, scale: 3, sigmas: [0, 1.2], measures: *all}
  - {kind: gaussian, scale: 4, sigmas: [0, 1.2], measures: *all}
classifier: {kind: xgboost, rounds: 80, depth: 6, learning_rate: 0.2, bins: 255, penalty: 30, focus: 30000}
shortcut: {columns: 32}
