"""The base classes of components, the batches that they read, and the registry that finds them."""
