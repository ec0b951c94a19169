"""One parser per file format. `aes_core.components.readers` registers them as readers."""
