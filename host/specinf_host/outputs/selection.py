"""What gets reported: some labels, or the first few. A window or a visit passes whole or not at all."""

from collections.abc import Callable, Collection, Iterator, Sequence

from specinf_host.errors import UserError
from specinf_host.events import Event, Notice, Photo, Report, Visit
from specinf_host.model import Model
from specinf_host.observer import Observer, Observers


class Selection(Observers):
    """Passes on every message and notice, and the chosen windows and visits.

    `count` counts a watching node's visits, and any other node's windows.
    """

    def __init__(
        self,
        observer: Observer,
        only: Collection[str] = (),
        count: int | None = None,
        on_full: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(observer)
        self._only = only
        self._places = count  # for those yet to begin
        self._on_full = on_full
        self._watching: set[str] = set()
        self._held: dict[str, list[tuple[Event, float]]] = {}
        self._counted: set[str] = set()  # the open windows and visits that took a place
        self._placed: set[str] = set()  # the visits that took a place: the rest of one needs no other
        self._uncounted: set[str] = set()  # the open windows of watching nodes

    def model(self, node: str, model: Model, now: float) -> None:
        (self._watching.add if model.task.watches else self._watching.discard)(node)
        super().model(node, model, now)

    def photo(self, photo: Photo, now: float) -> None:
        if self._wanted(photo.label):
            super().photo(photo, now)

    def event(self, event: Report, now: float) -> None:
        if isinstance(event, Notice):
            if "label" not in event.details or self._wanted(event.details["label"]):
                super().event(event, now)
        elif isinstance(event, Visit):
            self._take_visit(event, now)
        elif not self._only:
            self._take_step(event, now)
        else:
            # Only the commit tells whether a window is of interest, so its events wait for that.
            self._held.setdefault(event.id, []).append((event, now))
            if event.kind == "commit":
                life = self._held.pop(event.id)
                for step in life if self._wanted(event.label) else ():
                    self._take_step(*step)

    def _wanted(self, label: str) -> bool:
        return not self._only or label in self._only

    def _take_visit(self, visit: Visit, now: float) -> None:
        if visit.kind == "arrive" and visit.whole in self._placed:
            self._counted.add(visit.visit)
        elif visit.kind == "arrive" and self._wanted(visit.label):
            if self._places:
                self._placed.add(visit.whole)
            self._take_place(visit.visit)
        self._pass(visit.visit, visit, now)

    def _take_step(self, event: Event, now: float) -> None:
        if event.kind == "speculate" and event.node not in self._watching:
            self._take_place(event.id)
        elif event.kind == "speculate" and not self._is_full:
            self._uncounted.add(event.id)
        self._pass(event.id, event, now)

    def _take_place(self, id: str) -> None:
        if self._places != 0:
            self._counted.add(id)
            self._places = self._places and self._places - 1

    def _pass(self, id: str, report: Event | Visit, now: float) -> None:
        if id not in self._counted and id not in self._uncounted:
            return
        super().event(report, now)
        if report.kind in ("commit", "leave"):
            self._counted.discard(id)
            self._uncounted.discard(id)
            if self._is_full:
                self._on_full()

    @property
    def _is_full(self) -> bool:
        return self._places == 0 and not self._counted


def known_labels(texts: Sequence[str], labels: Sequence[str]) -> list[str]:
    """The models' spellings of the labels in `texts`, each of which is a list with commas."""
    spellings: dict[tuple[str, ...], list[str]] = {}
    for label in dict.fromkeys(labels):
        spellings.setdefault(_pieces(label), []).append(label)

    def split(pieces: tuple[str, ...]) -> Iterator[str]:
        """A label may hold commas itself, so the longest that fits comes first."""
        length = next((n for n in range(len(pieces), 0, -1) if pieces[:n] in spellings), 0)
        if not length:
            choices = ", ".join(same[0] for same in spellings.values())
            raise UserError(f"--only {pieces[0]!r} is no label of any model: choose from {choices}")
        yield from spellings[pieces[:length]]
        if pieces[length:]:
            yield from split(pieces[length:])

    return [label for text in texts for label in split(_pieces(text))]


def _pieces(text: str) -> tuple[str, ...]:
    return tuple(piece.strip() for piece in text.casefold().split(","))
