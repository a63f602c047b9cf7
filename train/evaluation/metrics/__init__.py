"""Story and image metrics. They import nothing else from `train`."""
