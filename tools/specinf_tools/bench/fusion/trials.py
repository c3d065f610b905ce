"""What every method faces: the same windows, under the same noise, at the same places in the same links."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.link_trace import LinkTrace
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import Streams, with_noise

ONE_WAY_S = 0.015
LINK_SHARE = 1 / 3  # of the full stream's rate, that a link carries on average
STEADY = LinkTrace([0.0, 1.0], [0.0, 1.0])
RESAMPLES = 1000
MOST_SAMPLES = 1 << 29  # of the fast stream, in all trials


class Trial(NamedTuple):
    """Its clock starts with its window."""

    window: int
    samples: np.ndarray
    link: LinkTrace
    link_start_s: float

    def sent_s(self, offered_s: float, count: float) -> float:
        return self.link.finish_s(self.link_start_s + offered_s, count) - self.link_start_s


class TrialResult(NamedTuple):
    label: int
    bytes: float  # all that either side sends
    waited_s: float  # from the fast stream's arrival to the commit, the host's work apart
    decisions: int = 1


@dataclass(frozen=True)
class TrialSet:
    streams: Streams
    all: list[Trial]

    @classmethod
    def draw(
        cls, streams: Streams, layout: WindowLayout, snr_db: float, links: Sequence[LinkTrace], draws: int
    ) -> "TrialSet":
        """Each window `draws` times, with fresh noise and a fresh stretch of link."""
        if draws * len(streams) * layout.fast_samples * layout.fast_channels > MOST_SAMPLES:
            raise UserError(f"{draws} draws of {len(streams)} windows are too many: give fewer of either")
        rng = np.random.default_rng(1)
        clean = layout.fast_windows(streams.fast, streams.middles_s)
        trials = []
        for _ in range(draws):
            for window, samples in enumerate(with_noise(clean, snr_db, rng)):
                link = links[int(rng.integers(len(links)))]
                trials.append(Trial(window, samples, link, rng.uniform(0, link.duration_s)))
        return cls(streams, trials)

    @property
    def labels(self) -> np.ndarray:
        return self.streams.labels[[trial.window for trial in self.all]]

    @property
    def clips(self) -> np.ndarray:
        return self.streams.clip_numbers[[trial.window for trial in self.all]]

    def gather(self, results: Iterable[TrialResult]) -> "MethodResults":
        answers, wire_bytes, waited_s, decisions = np.array(list(results), float).T
        return MethodResults(self, answers, wire_bytes, waited_s, decisions)

    def interval(self, values: np.ndarray) -> list[float]:
        """A 95 % interval for the mean of a value of each trial. Whole clips are resampled."""
        _, clips = np.unique(self.clips, return_inverse=True)
        sums, counts = np.bincount(clips, values), np.bincount(clips)
        picks = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
        return np.quantile(sums[picks].sum(axis=1) / counts[picks].sum(axis=1), [0.025, 0.975]).tolist()


@dataclass(frozen=True)
class MethodResults:
    """One method's results, by trial."""

    trials: TrialSet
    answers: np.ndarray
    bytes: np.ndarray
    waited_s: np.ndarray
    decisions: np.ndarray

    @property
    def correct(self) -> np.ndarray:
        return self.answers == self.trials.labels

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())


def read_links(path: Path) -> list[LinkTrace]:
    """One trace, or all in a folder."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path} is empty: give a link trace, or a folder of them")
    return list(map(LinkTrace.load, files))
