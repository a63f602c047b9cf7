"""Model inference for data preparation and evaluation."""
