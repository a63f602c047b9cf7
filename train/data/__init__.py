"""Training records, their files and the dataset loaders."""
