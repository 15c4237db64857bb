# A network's preset changes `default`, whose voxel model can label slices for it.
network: {kind: unet, width: 16, depth: 3, neighbours: 2}
training: {model_labelled: 0.5}
