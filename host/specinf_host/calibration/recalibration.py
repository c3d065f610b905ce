"""Fits the stopping rule again, to the windows of a record that ran to completion."""

import shutil
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from specinf_host.calibration.stopping import Trials, fit_stopping
from specinf_host.errors import UserError
from specinf_host.fusion.audit import Audit
from specinf_host.fusion.calibration import AMPLE, windows_needed
from specinf_host.fusion.engine import Engine
from specinf_host.fusion.model import FusionModel
from specinf_host.fusion.rules import Decision
from specinf_host.fusion.settings import DEFAULT_MAX_LOSS, Settings
from specinf_host.fusion.window import Window
from specinf_host.model import Model
from specinf_host.outputs.records import Record

CLIP_WINDOWS = 10  # windows in a row show much the same scene, so they count as a clip
MOST_WINDOWS = 3000  # of each kind: the latest


def recalibrate(record: Record, model: Model, folder: Path) -> list[str]:
    """Save a copy of the model with new prices in `folder`, and return a line on each set of them."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in use: give -o a new folder")
    fusion = FusionModel(model)
    max_loss = record.runs[-1].options.settings.max_loss or DEFAULT_MAX_LOSS
    needed = windows_needed(max_loss)
    found: dict[tuple[str, int], deque[Window]] = defaultdict(lambda: deque(maxlen=MOST_WINDOWS))
    for window in _complete_windows(record, fusion):
        found[fusion.situation(window.sound, window.open_set), window.level].append(window)
    most = max(map(len, found.values()), default=0)
    if most < needed:
        raise UserError(
            f"{record.path} has {most} audited windows of one level, and a bound of {100 * max_loss:g} % "
            f"needs at least {needed}, better {AMPLE * needed}: record for longer"
        )

    stopping = {name: list(levels) for name, levels in fusion.calibration.stopping.items()}
    lines = []
    for (name, level), windows in sorted(found.items()):
        lead = f"level {level}, {name}: {len(windows)} windows"
        if len(windows) < needed:
            lines.append(f"{lead} are too few, so its prices stay as they were; it needs {needed}")
            continue
        trials = _trials(fusion, level, windows)
        old, new = stopping[name][level], fit_stopping(trials)
        stopping[name][level] = new
        (old_loss, old_bytes), (new_loss, new_bytes) = (trials.score(each, max_loss) for each in (old, new))
        lines.append(
            f"{lead}; {old_loss:.1%} differed at {old_bytes:.0f} B, now {new_loss:.1%} at {new_bytes:.0f} B"
        )
    for path in list(filter(Path.is_file, model.folder.rglob("*"))):
        copy = folder / path.relative_to(model.folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    replace(fusion.calibration, windows=most, stopping=stopping).save(folder)
    return lines


class _CompletingRule:
    """A rule that waits for every layer, and keeps the windows that the recorded run chose to complete.

    Those that merely went on to the end out of doubt are left out: they are no fair sample.
    """

    def __init__(self, node: str, settings: Settings) -> None:
        self.audit = Audit(node, settings)
        self.windows: list[Window] = []

    def ahead(self, window: Window) -> int:
        return 0

    def decide(self, window: Window) -> Decision:
        if not self.audit.completes(window):
            return Decision(None, "confident")
        if window.layers < window.total:
            return Decision(None, None, window.total)
        self.windows.append(window)
        return Decision(None, "complete")


def _complete_windows(record: Record, fusion: FusionModel) -> Iterator[Window]:
    for run in record.runs:
        recorded = run.options.settings
        blocking = not recorded.max_loss and recorded.deadline_s is None
        whole_frames = (recorded.whole_frames and not fusion.model.task.streams) or blocking
        settings = replace(recorded, deadline_s=None, whole_frames=whole_frames)
        engines: dict[str, tuple[Engine, _CompletingRule]] = {}
        for node, message, now_s in record.messages(run, fusion.model):
            if node not in engines:
                engine = replace(run.options, settings=settings).engine(fusion, node)
                engine.speculator.rule = collector = _CompletingRule(node, settings)
                engines[node] = engine, collector
            engine, collector = engines[node]
            engine.handle(message, now_s)
            yield from (window for window in collector.windows if window.layers == window.total)
            collector.windows.clear()


def _trials(fusion: FusionModel, level: int, windows: deque[Window]) -> Trials:
    steps = range(fusion.codec.layer_count(level) + 1)
    log_chances = np.array([[fusion.log_chances(window.evidence(at)) for at in steps] for window in windows])
    payload_bytes = np.mean([[len(payload) for payload in window.payloads] for window in windows], axis=0)
    numbers = np.arange(len(windows))
    clips, conditions = numbers // CLIP_WINDOWS, np.zeros_like(numbers)
    return Trials.of(log_chances, payload_bytes, numbers, clips, conditions, windows[0].open_set)
