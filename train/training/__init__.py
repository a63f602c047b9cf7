"""The trainer, its checkpoints and the loss functions."""
