"""Doubt: the chance that the answer with all layers will differ from the answer now."""

import numpy as np

SIGNS = 4
SURE_NATS = 12.0  # a lead beyond this says nothing more


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def sigmoid(values: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -values))


def signs(log_chances: np.ndarray) -> np.ndarray:
    """What foretells a change of mind, (..., SIGNS): 1, the best class's odds, its lead, and the entropy."""
    ranked = np.sort(log_chances, axis=-1)
    best, chances = ranked[..., -1], np.exp(ranked)
    odds = best - np.log(chances[..., :-1].sum(axis=-1) + np.exp(-SURE_NATS))
    lead = np.minimum(best - ranked[..., -2], SURE_NATS)
    return np.stack([np.ones_like(best), odds, lead, -(chances * ranked).sum(axis=-1)], axis=-1)
