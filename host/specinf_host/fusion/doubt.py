"""Doubt: the chance that the answer with all layers will differ from the answer now."""

import math

import numpy as np

SIGNS = 4
RIDGE = 2.0
UNSEEN_DOUBT = 0.25  # the node cannot say `unknown`, so in an open set the host always wants a look
SURE_NATS = 12.0  # a lead beyond this says nothing more


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def sigmoid(values: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -values))


def signs(log_chances: np.ndarray) -> np.ndarray:
    """What foretells a change of mind, (..., SIGNS): 1, the best class's odds, its lead, and the entropy."""
    ranked = np.sort(log_chances, axis=-1)
    best, chances = ranked[..., -1], np.exp(ranked)
    found = np.ones((*best.shape, SIGNS))
    found[..., 1] = best - np.log(chances[..., :-1].sum(axis=-1) + math.exp(-SURE_NATS))
    found[..., 2] = np.minimum(best - ranked[..., -2], SURE_NATS)
    found[..., 3] = -np.vecdot(chances, ranked)
    return found


def logistic(signs: np.ndarray, outcomes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Logistic regression by Newton's method, drawn towards the `prior` weights."""
    weights = prior.astype(float)
    for _ in range(50):
        chances = sigmoid(signs @ weights)
        slope = signs.T @ (chances - outcomes) + RIDGE * (weights - prior)
        curvature = (signs.T * chances * (1 - chances)) @ signs + RIDGE * np.eye(len(prior))
        step = np.linalg.solve(curvature, slope)
        weights -= step / max(1, np.abs(signs @ step).max(initial=0) / 4)
        if np.abs(step).max() < 1e-3:
            break
    return weights
