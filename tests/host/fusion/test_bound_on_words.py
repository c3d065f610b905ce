"""The bound on real data: the shipped words model, calibrated again and again on other sentences."""

from dataclasses import replace

import numpy as np

from specinf_host.calibration.fitting import Example, HeldOut
from specinf_host.calibration.stopping import Trials, fit_stopping
from specinf_host.fusion import FusionModel
from specinf_host.fusion.doubt import log_softmax
from specinf_host.model import Model
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.reading import read_streams
from specinf_tools.datasets.streams import with_noise

SPLITS = 40
NOISE_DB = (-10, -10, 0, 0, np.inf)


def trials_of(path, rng):
    fusion = FusionModel(Model.load("words"))
    layout, streams = WindowLayout.load(fusion.model.folder), read_streams(path)
    frames = list(layout.slow_windows(streams.slow, streams.middles_s))
    samples = layout.fast_windows(streams.fast, streams.middles_s)
    examples = [
        Example(*row, str(snr_db))
        for snr_db in NOISE_DB
        for row in zip(
            frames, streams.labels, with_noise(samples, snr_db, rng), streams.clip_numbers, strict=True
        )
    ]
    held = HeldOut(fusion.networks, examples)
    opinions = held.opinions(held.chosen(heard=True), held.embeddings(fusion.codec, 0), 0, heard=True)
    log_chances = log_softmax(np.einsum("tloc,lo->tlc", opinions, fusion.calibration.weights[0]))
    return Trials.of(log_chances, fusion.codec.expected_bytes(0), held.windows, held.clips, held.conditions)


def drawn_from(population, rng):
    """As many sentences again, with replacement: so the population's own rate is the true one."""
    clips = np.unique(population.clips)
    rows = [np.flatnonzero(population.clips == clip) for clip in rng.choice(clips, len(clips))]
    drawn = population[np.concatenate(rows)]
    draws = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return replace(drawn, clips=draws, windows=drawn.windows * len(rows) + draws)


def test_the_bound_holds_at_every_noise_level_over_random_calibration_splits(reference_data):
    rng = np.random.default_rng(0)
    population = trials_of(reference_data / "words/test.npz", rng)
    by_noise = [population[population.conditions == noise] for noise in np.unique(population.conditions)]
    rules = (fit_stopping(drawn_from(population, rng)) for _ in range(SPLITS))
    worst = np.array([max(trials.score(rule, 0.03)[0] for trials in by_noise) for rule in rules])
    print(f"kept in {np.sum(worst <= 0.03)} of {SPLITS}; mean {worst.mean():.2%}, most {worst.max():.2%}")
    assert np.sum(worst > 0.03) <= 7  # a rate of 10 % gives more only one time in twenty
    assert worst.mean() > 0.01
