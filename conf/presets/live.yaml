# What painting shows: the default's features, with a committee that trains in a few seconds.
classifier:
  kind: committee
  members:
    - weight: 0.4
      learner: &network {kind: perceptron, layers: [48, 24], batches: 600, penalty: 0, decay: 0.3}
      for_strokes: {<<: *network, mixing: 0.4}
    - weight: 0.35
      learner: &trees
        {kind: xgboost, rounds: 20, depth: 5, learning_rate: 0.45, column_share: 0.12, bins: 32, focus: 12000}
    - weight: 0.2
      coarsest: 0
      learner: {<<: *trees, rounds: 25, learning_rate: 0.4, column_share: 0.25}
    - weight: 0.1
      coarsest: 0
      learner: &small {<<: *network, layers: [32, 16], batches: 300}
      for_strokes: {<<: *small, mixing: 0.3}
samples_per_class: 10000
folds: 2
nearness: false
