"""Trained models, one folder each, and the samples of the demonstration."""
