"""Scores speculative fusion and its rivals on two streams, over recorded links."""
