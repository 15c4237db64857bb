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
  - {kind: histogram, scale: 3, radius: 4, bins: 8}
  - {kind: gaussian, scale: 4, sigmas: [0, 1.2], measures: *all}
classifier:
  kind: committee
  members:
    - weight: 0.4
      learner: &network {kind: perceptron, layers: [32, 16], batches: 1000, penalty: 0, decay: 0.3}
      for_strokes: {<<: *network, mixing: 0.4}
    - weight: 0.4
      learner: &trees
        {kind: xgboost, rounds: 20, depth: 5, learning_rate: 0.45, column_share: 0.25, penalty: 10, focus: 15000}
      for_strokes: {<<: *trees, penalty: 1}
    - weight: 0.2
      coarsest: 0
      learner: {<<: *trees, rounds: 15, column_share: 0.5}
nearness: false
shortcut:
  columns: 16
  understudy: {work: 24, network: {layers: [32, 16], batches: 12000, learning_rate: 0.02, penalty: 0, decay: 0.02}}
  glance: 8
  student: {kind: perceptron, layers: [16, 8], batches: 10000, penalty: 0.001}
