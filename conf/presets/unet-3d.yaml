network: {kind: unet, dimensions: 3, width: 8, depth: 2}
training: {patch: 32, batch_size: 4, model_labelled: 0.5}
