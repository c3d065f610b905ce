"""Trains, quantises and calibrates a camera model."""
