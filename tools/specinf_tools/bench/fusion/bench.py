"""Runs each method on a set of trials."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from specinf_host.fusion import FusionModel
from specinf_host.fusion.rules import FixedLayers, PriceRule
from specinf_host.fusion.settings import DEFAULT_MAX_LOSS
from specinf_host.inputs.link_trace import LinkTrace
from specinf_host.model import Model, reading, stored_fields
from specinf_tools.bench.fusion.coded_windows import FOLDER, CodedWindows
from specinf_tools.bench.fusion.rivals import Rivals
from specinf_tools.bench.fusion.trial_run import CachedCoder, TrialRun
from specinf_tools.bench.fusion.trials import LINK_SHARE, STEADY, MethodResults, TrialResult, TrialSet
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import Streams, noise_name
from specinf_tools.training.fusion.time_order import FULL

FORMAT = 1
SETTINGS, TABLES = "settings.json", "tables.npz"
METHODS = (
    "specinf",
    "fixed-layers",
    "fast-only",
    "paper",
    "blocking",
    "adaptive-bitrate",
    "frame-sampling",
    "one-time-profiling",
    "periodic-profiling",
    "retraining",
)
DRAWS = 4

Setting = dict[str, Any]


class FusionBench:
    """One model on one set of windows. `start` sets the noise and the links, and `run` plays a method."""

    def __init__(self, model: Model, streams: Streams) -> None:
        self.model = model
        self.layout = WindowLayout.load(model.folder)
        self.layout.check(streams)
        self.streams = streams.named_as(model.classes)
        self.has_rivals = (model.folder / FOLDER).is_dir()
        self._windows = self.layout.slow_windows(streams.slow, streams.middles_s)
        self.coded = cache(partial(CodedWindows, model, self._windows))
        self.fusion = FusionModel(model)
        self.coder = CachedCoder(self.fusion, self._windows)
        self.decision_times_s: list[float] = []  # of the last run through the engine
        self.host_bytes = 0  # likewise

    def start(
        self, snr_db: float, links: Sequence[LinkTrace] = (), share: float = LINK_SHARE, draws: int = DRAWS
    ) -> None:
        """Without traces, the link is steady. Without rivals, the full stream is all our layers."""
        full_bytes = (
            self.coded(1).sizes(FULL).sum(axis=1).mean()
            if self.has_rivals
            else sum(self.fusion.codec.expected_bytes(0))
        )
        scaled = [link.scaled(share * full_bytes / self.layout.window_s) for link in links or [STEADY]]
        self.trials = TrialSet.draw(self.streams, self.layout, snr_db, scaled, draws)
        self.rivals = cache(lambda coarseness: Rivals(self.model, self.coded(coarseness), self.trials))

    def run(self, method: str, setting: Setting) -> MethodResults:
        if method == "blocking" and not self.has_rivals:
            return self.run("fixed-layers", {"count": self.fusion.codec.layer_count(0)})
        if method in ("specinf", "fixed-layers", "fast-only"):
            return self.trials.gather(self._through_engine(method, setting))
        choices = dict(setting)
        rivals = self.rivals(choices.pop("coarseness", 1))
        return self.trials.gather(getattr(rivals, method.replace("-", "_"))(**choices))

    def tuned(self, snr_db: float) -> dict[str, Setting]:
        """Each method's stored setting, for the nearest noise level that it was tuned at."""
        if not self.has_rivals:
            return {"specinf": {}, "fast-only": {}, "blocking": {}}
        nearest = min(self.layout.noise_levels_db, key=lambda level: abs(min(level, 30) - min(snr_db, 30)))
        folder, name = self.model.folder / FOLDER, noise_name(nearest)
        with stored_fields(folder / SETTINGS, FORMAT) as stored:
            settings = stored[name]
        with reading(folder / TABLES), np.load(folder / TABLES) as tables:
            settings["paper"]["tables"] = tables[name]
        return {method: settings.get(method, {}) for method in METHODS}

    def card_scores(self) -> dict[float, list[tuple[float, float]]]:
        """By noise level, the accuracy and mean bytes of the fast stream alone, of ours and of blocking."""
        scores = {}
        for snr_db in self.layout.noise_levels_db:
            self.start(snr_db, draws=1)
            runs = (self.run(method, {}) for method in ("fast-only", "specinf", "blocking"))
            scores[snr_db] = [(run.accuracy, float(run.bytes.mean())) for run in runs]
        return scores

    def _through_engine(self, method: str, setting: Setting) -> Iterator[TrialResult]:
        ours = PriceRule(setting.get("max_loss", DEFAULT_MAX_LOSS))
        rule = ours if method == "specinf" else FixedLayers(setting.get("count", 0))
        self.decision_times_s, self.host_bytes = [], 0
        for trial in self.trials.all:
            run = TrialRun(self.fusion, self.coder, trial, rule)
            yield run.play()
            self.decision_times_s += run.decision_times_s
            self.host_bytes += run.host_bytes
