"""Runs the models for a book and saves their results."""
