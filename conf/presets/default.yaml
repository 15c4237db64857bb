features:
  - {kind: voxel}
  - {kind: gaussian, sigmas: [0.7, 1.4]}
  - {kind: gaussian, axes: xy, sigmas: [0.5, 1.5, 6], measures: [difference]}
  - {kind: histogram, radius: 3, bins: 16}
  - {kind: morphology, radius: 1}
  - {kind: morphology, radius: 2}
  - {kind: morphology, axes: xy, sigma: 0.8, radius: 2}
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
  - {kind: gaussian, scale: 4, sigmas: [2.5], measures: [value, slopes, curvatures]}
  - {kind: gaussian, scale: 4, sigmas: [0, 1.2], measures: *all}
classifier:
  kind: committee
  members:
    - weight: 0.4
      learner: &network {kind: perceptron, layers: [64, 32], batches: 1500, penalty: 0, decay: 0.3}
      for_strokes: {<<: *network, batches: 1200, mixing: 0.4}
    - weight: 0.35
      learner: &trees
        {kind: xgboost, rounds: 30, depth: 5, learning_rate: 0.35, column_share: 0.2, penalty: 10, focus: 15000}
      for_strokes: {<<: *trees, penalty: 1, rounds: 60, learning_rate: 0.2, column_share: 0.1}
    - weight: 0.2
      coarsest: 0
      learner: &fine {<<: *trees, rounds: 40, learning_rate: 0.3, column_share: 0.3}
      for_strokes: {<<: *fine, penalty: 1, rounds: 60, learning_rate: 0.2, column_share: 0.15}
    - weight: 0.1
      coarsest: 0
      learner: &small {<<: *network, layers: [32, 16], batches: 600}
      for_strokes: {<<: *small, mixing: 0.3}
shortcut: {columns: 32}
