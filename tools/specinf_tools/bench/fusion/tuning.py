"""Tunes the rivals on validation data, and stores their settings with the model."""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from specinf_host.inputs.link_trace import LinkTrace
from specinf_host.model import Model
from specinf_tools.bench.fusion.bench import FORMAT, SETTINGS, TABLES, FusionBench, Setting
from specinf_tools.bench.fusion.coded_windows import COARSENESS, FOLDER
from specinf_tools.bench.fusion.rivals import TOLERANCE
from specinf_tools.datasets.streams import Streams, noise_name
from specinf_tools.training.fusion.time_order import QUALITIES

TOLERANCES = (0, 0.01, 0.02, 0.05, 0.1, 0.2)  # Eq. 10's x


def tune_rivals(model: Model, held_out: Streams, links: Sequence[LinkTrace]) -> None:
    """Store, for each noise level, each rival's leanest setting within one point of blocking's accuracy."""
    bench = FusionBench(model, held_out)
    stored: dict[str, Any] = {"format": FORMAT}
    tables = {}
    for snr_db in bench.layout.noise_levels_db:
        bench.start(snr_db, links, draws=2)
        enough = bench.run("blocking", {}).accuracy - TOLERANCE
        grids: dict[str, list[Setting]] = defaultdict(list)
        for coarseness in COARSENESS:
            accuracy = [
                bench.run("one-time-profiling", {"quality": quality, "coarseness": coarseness}).accuracy
                for quality in range(len(QUALITIES))
            ]
            if max(accuracy) < enough:
                break  # not even all its frames will do
            for method, grid in _grids(bench, coarseness, accuracy).items():
                grids[method] += grid
        settings = {method: _leanest(bench, method, grid, enough) for method, grid in grids.items()}
        counts = [{"count": count} for count in range(bench.fusion.codec.layer_count(0) + 1)]
        good = (count for count in counts if bench.run("fixed-layers", count).accuracy >= enough)
        settings["fixed-layers"] = next(good, counts[-1])
        paper = settings["paper"]
        del paper["tables"]
        everything = np.ones(len(bench.trials.all), bool)
        table = _accuracy_table(bench, paper["coarseness"], paper["head"], everything)
        tables[noise_name(snr_db)] = table[None]
        stored[noise_name(snr_db)] = settings
    (model.folder / FOLDER / SETTINGS).write_text(json.dumps(stored) + "\n", encoding="utf-8")
    np.savez_compressed(model.folder / FOLDER / TABLES, allow_pickle=False, **tables)


def _leanest(bench: FusionBench, method: str, grid: list[Setting], enough: float) -> Setting:
    def rank(setting: Setting) -> tuple[float, float]:
        score = bench.run(method, setting)
        return -min(score.accuracy, enough), score.bytes.mean()

    return min(grid, key=rank)


def _grids(bench: FusionBench, coarseness: int, accuracy: list[float]) -> dict[str, list[Setting]]:
    def grid(**choices: Sequence[Any]) -> list[Setting]:
        choices["coarseness"] = [coarseness]
        return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]

    qualities = range(len(QUALITIES))
    ladder = sorted(qualities, key=accuracy.__getitem__, reverse=True)
    paper = []
    for head in ("imputed", "plain"):
        # A table flatters the clips that it was made from, so each half is played with the other's.
        crossed = np.stack(
            [_accuracy_table(bench, coarseness, head, bench.trials.clips % 2 != half) for half in (0, 1)]
        )
        paper += grid(tables=[crossed], head=[head], quality=qualities, tolerance=TOLERANCES)
    return {
        "paper": paper,
        "adaptive-bitrate": grid(ladder=[ladder], margin=(0.7, 1, 1.5, 2, 3)),
        "frame-sampling": grid(quality=range(3), least_change=(0, 1, 1.5)),
        "one-time-profiling": grid(quality=qualities),
        "periodic-profiling": grid(quality=ladder[:1], period=(25, 50, 100, 200)),
        "retraining": grid(quality=qualities),
    }


def _accuracy_table(bench: FusionBench, coarseness: int, head: str, chosen: np.ndarray) -> np.ndarray:
    """The paper's AccTable, [class, quality, frames], on some trials. A rare class leans on the mean."""
    indexes, labels = np.flatnonzero(chosen).tolist(), bench.trials.labels[chosen]
    classes, rivals = len(bench.model.classes), bench.rivals(coarseness)
    table = np.zeros((classes, len(QUALITIES), bench.model.frames + 1), np.float32)
    for column, quality in enumerate(QUALITIES):
        for count in range(rivals.count(quality) + 1):
            correct = [rivals.answer(index, quality, count, head) for index in indexes] == labels
            overall = correct.sum() / max(len(labels), 1)
            hits, seen = (np.bincount(labels, weights, classes) for weights in (correct, None))
            table[:, column, count] = (hits + overall) / (seen + 1)
    return table
