"""The method of Li et al. (MobiSys 2021) and its six baselines. All send frames as they are captured.

Bytes are all that either side sends. A node that knows when its frames stop counting starts none after that.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from specinf_host.fusion.part import Part
from specinf_host.model import Model
from specinf_node.protocol import packets
from specinf_tools.bench.fusion.coded_windows import FOLDER, CodedWindows
from specinf_tools.bench.fusion.trials import ONE_WAY_S, TrialResult, TrialSet
from specinf_tools.training.fusion.time_order import FULL, QUALITIES, Quality, sent_frames

GENERATOR, RETRAINED = "generator.tflite", "retrained.tflite"
TOLERANCE = 0.01  # the accuracy that profiling may give up
REQUEST_BYTES = packets.LAYER_OVERHEAD  # an empty packet that names a window


class Rivals:
    """Each public method plays every trial. A `quality` is an index into QUALITIES."""

    def __init__(self, model: Model, coded: CodedWindows, trials: TrialSet) -> None:
        self.coded = coded
        self.trials = trials
        self.frame_s = 1 / model.frame_hz
        self.window_s = model.frames * self.frame_s
        self._told_s = self.window_s + 2 * ONE_WAY_S  # when the node hears the host's answer
        self.generator = Part(model.folder / FOLDER / GENERATOR)
        self._retrained = Part(model.folder / FOLDER / RETRAINED)
        self._heard = [coded.networks.hear(trial.samples).features for trial in trials.all]
        self._indexes = range(len(trials.all))
        self.answer = cache(self._answer)
        self._arrivals_s = cache(self._send)

    def blocking(self) -> Iterator[TrialResult]:
        return self.one_time_profiling(QUALITIES.index(FULL))

    def one_time_profiling(self, quality: int) -> Iterator[TrialResult]:
        """Wait for every frame, at a quality that was chosen beforehand."""
        return (self._whole(index, QUALITIES[quality]) for index in self._indexes)

    def periodic_profiling(self, quality: int, period: int) -> Iterator[TrialResult]:
        """Every `period` windows, take the cheapest quality that agreed with the fullest, at no cost."""
        chosen = QUALITIES[quality]
        for index in self._indexes:
            if index and index % period == 0:
                past = {q: [self._whole(at, q) for at in range(index - period, index)] for q in QUALITIES}
                fullest = np.array([result.label for result in past[FULL]])
                good = (q for q in QUALITIES if np.mean([o.label for o in past[q]] != fullest) <= TOLERANCE)
                chosen = min(good, key=lambda q: sum(result.bytes for result in past[q]))
            yield self._whole(index, chosen)

    def adaptive_bitrate(self, ladder: Sequence[int], margin: float) -> Iterator[TrialResult]:
        """Never wait. Send the best quality on the ladder that the link has lately had room for."""
        qualities = [QUALITIES[rung] for rung in ladder]
        usual_bytes = {quality: self.coded.sizes(quality).sum(axis=1).mean() for quality in qualities}
        for index, trial in enumerate(self.trials.all):
            fits = (q for q in qualities if trial.sent_s(-self.window_s, margin * usual_bytes[q]) <= 0)
            yield self._at_once(index, next(fits, min(qualities, key=usual_bytes.__getitem__)), "plain")

    def retraining(self, quality: int) -> Iterator[TrialResult]:
        """Never wait. A head that has learnt every delay answers from what has come."""
        return (self._at_once(index, QUALITIES[quality], "retrained") for index in self._indexes)

    def frame_sampling(self, quality: int, least_change: float) -> Iterator[TrialResult]:
        """Never wait. Send a frame if it has changed enough and the link is free, and draw lines between."""
        band, trials = QUALITIES[quality].band, self.trials.all
        windows = [trial.window for trial in trials]
        coefficients = self.coded.coefficients(band)
        usual = np.abs(np.diff(coefficients, axis=1, prepend=0))[:, -1].sum() / len(coefficients)
        last = np.zeros_like(coefficients[windows, 0])
        free_s, wire_bytes = np.zeros((2, len(trials)))
        arrived: list[tuple[int, ...]] = [()] * len(trials)
        for frame in range(self.coded.frames - 1):  # the last would come too late
            captured_s = (frame + 1) * self.frame_s
            changes = coefficients[windows, frame] - last
            change = np.abs(changes).reshape(len(trials), -1).sum(axis=1)
            is_due = (change >= least_change * usual * (frame > 0)) & (free_s <= captured_s)
            keys = np.flatnonzero(is_due).tolist()
            if not keys:
                continue
            last[keys] += changes[keys]
            sizes = self.coded.wire_bytes(changes[keys], Quality(1, band), not frame)
            for index, size in zip(keys, sizes, strict=True):
                free_s[index] = trials[index].sent_s(captured_s, size)
                wire_bytes[index] += size
                if free_s[index] <= self.window_s:
                    arrived[index] += (frame,)
        for index in self._indexes:
            yield TrialResult(self._fuse(index, band, arrived[index], 1, "plain"), wire_bytes[index], 0)

    def paper(
        self, tables: np.ndarray, quality: int, head: str, tolerance: float = 0, budget: int | None = None
    ) -> Iterator[TrialResult]:
        """Algorithm 1. A table holds accuracy by [class, quality, frames]; clips take the tables in turn.

        The frames at hand when the fast stream comes vote on a class. If the table says that this class
        needs more, the host waits once. Another quality than the first means sending the window afresh.
        """
        start = QUALITIES[quality]
        usual_bytes = np.full(tables.shape[2:], np.inf)
        for row, other in zip(usual_bytes, QUALITIES, strict=True):
            row[: self.count(other) + 1] = [0, *self.coded.sizes(other).mean(axis=0).cumsum()]
        for index, clip in enumerate(self.trials.clips):
            at_hand = self._at_hand(index, start)
            votes = Counter(self.answer(index, start, count, head) for count in range(at_hand, 0, -1) or [0])
            label = votes.most_common(1)[0][0]
            accuracy = tables[clip % len(tables), label]
            chosen, count = _frames_needed(accuracy, usual_bytes, quality, at_hand, tolerance, budget)
            sent = self._begun(index, start, self._told_s)
            if (chosen, count) == (quality, at_hand):
                result = TrialResult(label, self._bytes(index, start, sent), 0)
            elif chosen == quality:
                result = self._after(index, start, count, head, sent)
            else:
                result = self._afresh(index, self._bytes(index, start, sent), QUALITIES[chosen], count, head)
            told = sent < self.count(start) or chosen != quality
            yield result._replace(bytes=result.bytes + told * REQUEST_BYTES)

    def count(self, quality: Quality) -> int:
        return len(sent_frames(self.coded.frames, quality))

    def _whole(self, index: int, quality: Quality) -> TrialResult:
        return self._after(index, quality, self.count(quality), "plain")

    def _at_once(self, index: int, quality: Quality, head: str) -> TrialResult:
        return self._after(
            index, quality, self._at_hand(index, quality), head, self._begun(index, quality, self.window_s)
        )

    def _after(self, index: int, quality: Quality, count: int, head: str, sent: int = 0) -> TrialResult:
        """Commit once `count` frames have come, and the fast stream. `sent` may have left by then."""
        waited_s = max(self._arrivals_s(index, quality)[count] - self.window_s, 0)
        return TrialResult(
            self.answer(index, quality, count, head), self._bytes(index, quality, max(count, sent)), waited_s
        )

    def _afresh(self, index: int, wasted: float, new: Quality, count: int, head: str) -> TrialResult:
        """The node hears the request, drops its queue, and sends `count` frames of another quality."""
        wire_bytes = self._bytes(index, new, count)
        waited_s = self.trials.all[index].sent_s(self._told_s, wire_bytes) - self.window_s
        return TrialResult(self.answer(index, new, count, head), wasted + wire_bytes, waited_s, 2)

    def _bytes(self, index: int, quality: Quality, count: int) -> float:
        return self.coded.sizes(quality)[self.trials.all[index].window, :count].sum()

    def _begun(self, index: int, quality: Quality, before_s: float) -> int:
        """How many frames have started on their way by some time."""
        captured_s = (sent_frames(self.coded.frames, quality) + 1) * self.frame_s
        return int((np.maximum(captured_s, self._arrivals_s(index, quality)[:-1]) < before_s - 1e-9).sum())

    def _at_hand(self, index: int, quality: Quality) -> int:
        return int(np.searchsorted(self._arrivals_s(index, quality), self.window_s, "right")) - 1

    def _send(self, index: int, quality: Quality) -> list[float]:
        """When the link has carried no frames, one, two and so on. Both streams then travel equally far."""
        trial, times_s = self.trials.all[index], [0.0]
        frames = sent_frames(self.coded.frames, quality)
        for frame, size in zip(frames, self.coded.sizes(quality)[trial.window], strict=True):
            times_s.append(trial.sent_s(max((frame + 1) * self.frame_s, times_s[-1]), size))
        return times_s

    def _answer(self, index: int, quality: Quality, count: int, head: str) -> int:
        arrived = tuple(sent_frames(self.coded.frames, quality)[:count].tolist())
        return self._fuse(index, quality.band, arrived, count / self.count(quality), head)

    def _fuse(self, index: int, band: int, arrived: tuple[int, ...], share: float, head: str) -> int:
        """`head` is "plain", "imputed" through the paper's GAN, or "retrained"."""
        networks = self.coded.networks
        assert networks.head
        embedding = self.coded.see(self.trials.all[index].window, band, arrived)
        slow = embedding.features if embedding else np.zeros(networks.slow.output_sizes[0])
        features = np.concatenate([slow, self._heard[index], [share, 1]])
        if head == "imputed":
            features[: len(slow)] = self.generator(features)[0]
        return int((self._retrained if head == "retrained" else networks.head)(features)[0].argmax())


def _frames_needed(
    accuracy: np.ndarray,
    usual_bytes: np.ndarray,
    quality: int,
    at_hand: int,
    tolerance: float,
    budget: int | None,
) -> tuple[int, int]:
    """A quality and a count of frames, from a class's accuracy and the bytes, both by [quality, frames].

    Eq. 10 takes the fewest further bytes that come within `tolerance` of the present quality's best.
    Eq. 11, given a `budget` of further frames, takes the best accuracy.
    """
    more_bytes, more_frames = usual_bytes.copy(), np.indices(accuracy.shape)[1]
    more_bytes[quality] -= usual_bytes[quality, at_hand]
    more_frames[quality] -= at_hand
    allowed = np.isfinite(more_bytes) & (more_frames > 0) & (budget is None or more_frames <= budget)
    allowed[quality, at_hand] = True
    wanted = accuracy[quality].max() - tolerance if budget is None else np.inf
    good = allowed & (accuracy >= min(wanted, accuracy[allowed].max()))
    return divmod(int(np.where(good, more_bytes, np.inf).argmin()), accuracy.shape[1])
