"""Deep networks in Keras. A module here that subclasses `Topology` adds a kind. TensorFlow loads only on use."""
