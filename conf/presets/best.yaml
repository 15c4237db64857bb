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
  - {kind: histogram, scale: 3, radius: 4, bins: 8}
  - {kind: morphology, scale: 3, radius: 4}
  - {kind: histogram, scale: 4, radius: 3, bins: 8}
  - {kind: gaussian, scale: 4, sigmas: [2.5], measures: [value, slopes, curvatures]}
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
  kind: committee
  members:
    - weight: 0.25
      learner: &network {kind: perceptron, layers: [96, 48], batches: 3000, penalty: 0, decay: 0.3}
      for_strokes: {<<: *network, batches: 1200, mixing: 0.4}
    - weight: 0.25
      learner: &mixing {<<: *network, seed: 1, mixing: 0.2}
      for_strokes: {<<: *mixing, batches: 1200, mixing: 1}
    - weight: 0.3
      learner: &trees
        {kind: xgboost, rounds: 80, depth: 6, learning_rate: 0.18, column_share: 0.12, bins: 127, penalty: 10, focus: 25000}
      for_strokes: {<<: *trees, penalty: 1}
    - weight: 0.15
      coarsest: 0
      learner: &fine {<<: *trees, column_share: 0.2}
      for_strokes: {<<: *fine, penalty: 1}
    - weight: 0.1
      coarsest: 0
      learner: &small {<<: *network, layers: [48, 24], batches: 1500}
      for_strokes: {<<: *small, mixing: 0.3}
shortcut: {columns: 48, tolerance: 0.25}
smoothing: auto
islands: auto
holes: auto
