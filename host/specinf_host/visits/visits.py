"""Adds up a node's subjects to visits. A visit lasts from a label's arrival until it has been absent a while.

Visits run on the time of capture, because a node that was out of reach tells of days in a few seconds. That
time is the last capture's, and moves on with the host's clock until the next one comes. So a visit ends
when a later capture shows that the hold has passed, or when the node has had that long to say otherwise.
A node that tells of the past may pause for energy, so then the time waits for its next word or its silence.

A visit can be ended too soon: when its node falls silent, or the host stops. A node whose clock has kept
running has kept every change of view, so its next capture shows what happened meanwhile. A `leave` cannot
be taken back, so the visit goes on under a new id that `continues` it, or a notice amends its end.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from specinf_host.codec import Codec
from specinf_host.events import Notice, Photo, ToUnix, Visit, VisitKind, iso_time
from specinf_host.messages import Booted, Gone, InView, Message, Picture, Recalled, Silent, Subject
from specinf_host.visits.pictures import Decoding
from specinf_node.protocol.packets import CHANGE_S, EPOCH_BYTES

RELABEL_S = 5.0  # a subject stays in its visit until it has had another label for this long
SAME_CAPTURE_S = 0.25  # two packets about one capture may date it this differently
CLOCK_ERROR_S = 2.0  # two runs of the host may date one capture this differently
BACKLOG_S = 60.0  # a capture that comes later than this has waited in the node, and more may be waiting
RECENT_VISITS = 4096  # that a late picture can still find
WAITING_PICTURES = 4  # that have come before their visits
UNBROKEN_S = 2 * CHANGE_S  # the longest that a node which keeps looking says nothing of an occupied view

Said = Visit | Photo | Notice


@dataclass(eq=False, slots=True)
class _Stay:
    id: str
    label: int
    count: int
    start_s: float
    end_s: float = math.inf  # since when the label has been absent
    end_estimated: bool = False
    told_end_s: float | None = None  # once its leave has been said
    continues: str | None = None

    @property
    def whole(self) -> str:
        return self.continues or self.id

    def may_include(self, captured_s: float) -> bool:
        """An end that is a guess may be early, but by no more than the time between a node's entries."""
        slack_s = CHANGE_S if self.end_estimated else CLOCK_ERROR_S
        return self.start_s - CLOCK_ERROR_S <= captured_s <= self.end_s + slack_s

    def distance_s(self, captured_s: float) -> float:
        return max(self.start_s - captured_s, captured_s - self.end_s)


@dataclass(slots=True)
class _Member:
    """A subject in view: the label that it counts toward, and since when the node has given it another."""

    label: int
    disputed_s: float = math.inf


class Visits:
    """Times are the host's steady seconds."""

    def __init__(self, node: str, labels: Sequence[str], codec: Codec, hold_s: float, unix: ToUnix) -> None:
        self.subjects: tuple[Subject, ...] = ()
        # Finds the record's visits that had begun by a Unix time, for a picture that comes after its run.
        self.recall: Callable[[float], Iterable[Recalled]] = lambda unix: ()
        self._node = node
        self._labels = labels
        self._codec = codec
        self._hold_s = hold_s
        self._unix = unix
        self._members: dict[int, _Member] = {}
        self._open: dict[int, _Stay] = {}
        self._ended: dict[int, _Stay] = {}  # by label, until a later capture shows that they have
        self._recent: deque[_Stay] = deque(maxlen=RECENT_VISITS)
        self._waiting: deque[tuple[Picture, float]] = deque(maxlen=WAITING_PICTURES)
        self._last = InView("", (), 0.0)
        self._captured_s = -math.inf  # of `_last`
        self._in_backlog = False
        self._output: list[Said] = []

    def handle(self, message: Message | None, now_s: float) -> list[Said]:
        match message:
            case InView():
                self._reopen(message, now_s - message.age_s)
                self._take_view(message, now_s)
                self._in_backlog = message.age_s > BACKLOG_S
            case Picture(asked=False):
                self._take_picture(message, now_s - message.age_s)
            case Recalled():
                self._ended |= {stay.label: stay for stay in self._stays_of([message])}
            case Booted():
                self._members.clear()  # numbers start again
            case Silent():
                self._in_backlog = False
                if self.subjects:  # the hold counts from now, so a node that is soon back splits no visit
                    self._take_view(InView("", (), now_s - self._captured_s, estimated=True), now_s)
            case Gone():
                self._take_view(InView("", (), self._last.age_s, estimated=True), now_s)
                self._advance(math.inf)
        if now_s >= self.wake_s:
            self._advance(max(now_s - self._last.age_s, self._due_s))
        output, self._output = self._output, []
        return output

    @property
    def wake_s(self) -> float:
        return math.inf if self._in_backlog else self._due_s + self._last.age_s

    @property
    def _due_s(self) -> float:
        """The next time of capture at which something changes by itself."""
        if not self._open:
            return math.inf
        ends = [stay.end_s + self._hold_s for stay in self._open.values()]
        return min(ends + [member.disputed_s + RELABEL_S for member in self._members.values()])

    def _take_view(self, view: InView, now_s: float) -> None:
        captured_s = now_s - view.age_s
        self._advance(captured_s)
        self._last, self._captured_s, self.subjects = view, captured_s, view.subjects
        members, self._members = self._members, {}
        for subject in view.subjects:
            member = self._members[subject.number] = members.get(subject.number) or _Member(subject.label)
            agrees = subject.label == member.label
            member.disputed_s = math.inf if agrees else min(member.disputed_s, captured_s)
        self._count(captured_s)

    def _advance(self, until_s: float) -> None:
        while self._open and (due_s := self._due_s) <= until_s:
            for subject in self.subjects:
                member = self._members.get(subject.number)
                if member and member.disputed_s + RELABEL_S <= due_s:
                    self._members[subject.number] = _Member(subject.label)
                    self._count(member.disputed_s)
            for stay in [stay for stay in self._open.values() if stay.end_s + self._hold_s <= due_s]:
                self._end(stay)

    def _end(self, stay: _Stay) -> None:
        self._ended[stay.label] = self._open.pop(stay.label)
        if stay.told_end_s is None:
            self._say("leave", stay, stay.end_s, stay.end_estimated)
        elif stay.told_end_s != stay.end_s:
            label, time = self._labels[stay.label], iso_time(self._unix(stay.end_s))
            details = {"amends": stay.whole, "label": label, "time": time, "estimated": stay.end_estimated}
            text = f"{label} left at {time[:19].replace('T', ' ')}, not when it was estimated to"
            self._output.append(Notice(self._node, "amended", text, details))
        stay.told_end_s = stay.end_s

    def _reopen(self, view: InView, captured_s: float) -> None:
        """Take back the ends that were guesses, and the visits whose hold had not passed by this capture."""
        for stay in [*self._open.values(), *self._ended.values()]:
            if _epoch(view.id) != _epoch(stay.id) or captured_s < stay.start_s - CLOCK_ERROR_S:
                continue
            is_ended = self._ended.get(stay.label) is stay
            if is_ended:
                del self._ended[stay.label]
            is_news = view.is_change or any(subject.label == stay.label for subject in view.subjects)
            if (
                stay.end_estimated
                and is_news
                and not view.estimated
                and captured_s <= stay.end_s + UNBROKEN_S
            ):
                stay.end_s = math.inf
            if is_ended and captured_s < stay.end_s + self._hold_s:
                self._open[stay.label] = stay

    def _count(self, at_s: float) -> None:
        counts = Counter(member.label for member in self._members.values())
        for stay in self._open.values():
            if stay.label not in counts and stay.end_s == math.inf:
                stay.end_s, stay.end_estimated = max(at_s, stay.start_s), self._last.estimated
        for label, count in counts.items():
            id = f"{self._last.id}-{label}"
            if not (going_on := self._open.get(label)):
                self._arrive(_Stay(id, label, count, at_s), at_s)
                continue
            going_on.count, going_on.end_s = max(going_on.count, count), math.inf
            if going_on.told_end_s is not None and id != going_on.id:  # a view can come to two runs
                rest = _Stay(id, label, going_on.count, going_on.start_s, continues=going_on.whole)
                self._arrive(rest, at_s)
                going_on.end_s = going_on.told_end_s

    def _arrive(self, stay: _Stay, at_s: float) -> None:
        self._open[stay.label] = stay
        self._ended.pop(stay.label, None)
        self._recent.append(stay)
        self._say("arrive", stay, at_s, self._last.estimated)
        for picture, captured_s in self._waiting:
            self._illustrate(_shown([stay], captured_s), picture, captured_s)

    def _take_picture(self, picture: Picture, captured_s: float) -> None:
        """It was taken for some visit. If none spans its time, the nearest that may is the one."""
        self._waiting.append((picture, captured_s))
        earlier = self._stays_of(self.recall(self._unix(captured_s + CLOCK_ERROR_S)))
        by_id = {stay.whole: stay for stay in [*earlier, *self._recent] if stay.may_include(captured_s)}
        near = sorted(by_id.values(), key=lambda stay: stay.distance_s(captured_s))
        self._illustrate(_shown(near, captured_s) or near[:1], picture, captured_s)

    def _illustrate(self, shown: Sequence[_Stay], picture: Picture, captured_s: float) -> None:
        if shown and (decoding := Decoding(picture.data, self._codec)).shows_all:
            time = iso_time(self._unix(captured_s))
            self._output += [
                Photo(stay.whole, self._node, self._labels[stay.label], time, decoding) for stay in shown
            ]

    def _say(self, kind: VisitKind, stay: _Stay, at_s: float, estimated: bool) -> None:
        label, time = self._labels[stay.label], iso_time(self._unix(at_s))
        self._output.append(
            Visit(kind, stay.id, self._node, label, time, stay.count, estimated, stay.continues)
        )

    def _stays_of(self, recalled: Iterable[Recalled]) -> Iterator[_Stay]:
        for visit in recalled:
            if visit.label in self._labels:
                start_s, end_s = visit.arrived - self._unix(0), visit.left - self._unix(0)
                label = self._labels.index(visit.label)
                yield _Stay(visit.visit, label, visit.count, start_s, end_s, visit.left_estimated, end_s)


def _epoch(id: str) -> str:
    """Of a view or a visit. It changes when the node's clock has stopped."""
    return id.partition("-")[0][: 2 * EPOCH_BYTES]


def _shown(stays: Sequence[_Stay], captured_s: float) -> list[_Stay]:
    return [stay for stay in stays if stay.start_s - SAME_CAPTURE_S <= captured_s < stay.end_s]
