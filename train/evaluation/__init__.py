"""Metrics, model judges and reports."""
