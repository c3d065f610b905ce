"""Fits the aligner: two small perceptrons learn to tell each frame's own moment of sound from all others.

The loss is contrastive (InfoNCE). Each perceptron maps a moment of its stream to a unit vector, and in a
batch the pairs of one moment should have the highest cosines, both along the rows and down the columns.
"""

from dataclasses import replace

import keras
import numpy as np
from keras import layers, ops

from specinf_host.codec import Codec
from specinf_host.fusion.alignment import Aligner, frame_signs, sample_signs, step_samples
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.spans import TRIED_S, AlignmentSpans
from specinf_tools.datasets.streams import Streams
from specinf_tools.training.loop import Loop, Objective, Tensor, adamw

REACH_S = 0.8
FEWEST_FRAMES = 24  # in a span
FEWEST_SPANS = 5
HIDDEN, DIRECTIONS = 128, 24
VARIANTS = 3  # of each span: each has its own noise and number of layers
BATCH_SPANS = 4
EPOCHS = 15
SHARPNESS = 8  # nats for a cosine of 1
FALSE_MATCHES = 0.03  # the share of unrelated streams that may pass for a match
GOOD_S = 0.04  # an offset this near the truth is found
LEAST_FOUND = 0.7  # with a smaller share of trials found, arrival times are the safer guide
MOST_LAYERS = 7
FOUND_TOLERANCE = 0.03  # of trials found, which fewer layers may give up


def fit_aligner(
    training: Streams, held_out: Streams, layout: WindowLayout, codec: Codec, loop: Loop
) -> Aligner | None:
    """The aligner with the fewest layers that does nearly its best; None if that is not good enough."""
    spans, trials = AlignmentSpans(training, layout), AlignmentSpans(held_out, layout)
    if spans.windows * layout.frames < FEWEST_FRAMES or min(len(spans), len(trials)) < FEWEST_SPANS:
        return None
    rng = loop.rng
    weights = _learn(*_pairs(spans, codec, rng), loop)
    uncalibrated = Aligner(layout.frame_hz, layout.fast_hz, 0, spans.span_s, REACH_S, 0, *weights)
    offsets_s = rng.uniform(-TRIED_S, TRIED_S, len(trials))
    heard = list(trials.samples(offsets_s, REACH_S, rng.choice(layout.noise_levels_db, len(trials)), rng))
    # Another clip may share this one's rhythm. Played backwards, it has the same texture and no signal.
    unrelated = [[samples[::-1] for samples in heard[shift:] + heard[:shift]] for shift in (1, 2)]
    tried = []
    for count in range(1, min(codec.layer_count(0), MOST_LAYERS) + 1, 2):
        seen = trials.frames(codec, count)
        false = [
            uncalibrated.best_match(*pair)[1] for other in unrelated for pair in zip(seen, other, strict=True)
        ]
        aligner = replace(
            uncalibrated, layers=count, least_match=float(np.quantile(false, 1 - FALSE_MATCHES))
        )
        found_s = np.array(list(map(aligner.search, seen, heard)), float)
        tried.append((np.mean(np.abs(found_s - offsets_s) < GOOD_S), aligner))
    best = max(found for found, _ in tried)
    return (
        next(aligner for found, aligner in tried if found >= best - FOUND_TOLERANCE)
        if best >= LEAST_FOUND
        else None
    )


def _pairs(spans: AlignmentSpans, codec: Codec, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The signs of each stream at each frame, (variants, spans, frames, signs)."""
    layout, count = spans.layout, len(spans)
    steps_a_frame = layout.fast_hz / layout.frame_hz / step_samples(layout.fast_hz)
    places = np.rint((np.arange(spans.windows * layout.frames) + 0.5) * steps_a_frame - 0.5).astype(int)
    slow, fast = [], []
    for _ in range(VARIANTS):
        slow.append(
            list(map(frame_signs, spans.frames(codec, 1 + rng.integers(codec.layer_count(0), size=count))))
        )
        heard = spans.samples(np.zeros(count), 0, rng.choice(layout.noise_levels_db, count), rng)
        fast.append(
            [sample_signs(samples, layout.fast_hz)[0].take(places, 0, mode="clip") for samples in heard]
        )
    return np.array(slow, np.float32), np.array(fast, np.float32)


def _learn(slow: np.ndarray, fast: np.ndarray, loop: Loop) -> tuple[np.ndarray, ...]:
    """The hidden and output weights of the slow stream's perceptron, then the fast one's."""
    steps = max(EPOCHS * slow.shape[1] // BATCH_SPANS, 300)
    towers = [_tower(signs.shape[-1]) for signs in (slow, fast)]
    inputs = [keras.Input(signs.shape[-1:]) for signs in (slow, fast)]
    both = keras.Model(inputs, [tower(signs) for tower, signs in zip(towers, inputs, strict=True)])

    def loss(*signs: Tensor) -> Tensor:
        seen, heard = both(list(signs), training=True)
        logits = SHARPNESS * seen @ ops.transpose(heard)
        return -ops.trace(ops.log_softmax(logits, 0) + ops.log_softmax(logits, 1))

    def batch(_: int) -> list[np.ndarray]:
        chosen = loop.rng.choice(slow.shape[1], BATCH_SPANS, replace=False)
        return [
            np.concatenate(each[loop.rng.integers(VARIANTS, size=BATCH_SPANS), chosen])
            for each in (slow, fast)
        ]

    loop.fit("aligner", steps, batch, Objective(both, loss, adamw(3e-3, steps, decay=0.1)))
    weights = [tower.get_weights() for tower in towers]
    return tuple(matrix for kernel, bias, output in weights for matrix in (np.vstack([kernel, bias]), output))


def _tower(signs: int) -> keras.Model:
    hidden = [layers.Dropout(0.1), layers.Dense(HIDDEN, "relu"), layers.Dense(DIRECTIONS, use_bias=False)]
    return keras.Sequential([keras.Input((signs,)), *hidden, layers.UnitNormalization()])
