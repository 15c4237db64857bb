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
  - {kind: gaussian, sigmas: [2.5]}
  - {kind: gaussian, axes: xy, sigmas: [1.5, 3], measures: [value, gradient, hessian]}
  - {kind: gaussian, axes: xy, sigmas: [1.5, 12], measures: [difference]}
  - {kind: histogram, radius: 1, bins: 8}
  - {kind: histogram, radius: 2, bins: 24}
  - {kind: morphology, sigma: 0.8, radius: 3, operations: [peak, dip]}
  - {kind: morphology, axes: xy, sigma: 0.8, radius: 12}
  - {kind: morphology, scale: 1, radius: 4, operations: [peak, dip]}
  - {kind: morphology, scale: 1, axes: z, radius: 4}
  - {kind: morphology, scale: 2, axes: z, radius: 4}
classifier:
  {kind: xgboost, rounds: 300, depth: 6, learning_rate: 0.08, column_share: 0.15, bins: 255, penalty: 15, focus: 50000}
smoothing: auto
islands: auto
holes: auto
