"""What the host tells its user."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from specinf_host.visits.pictures import Decoding

UNKNOWN = "unknown"

Kind = Literal["speculate", "rollback", "commit"]
Reason = Literal["confident", "complete", "energy", "deadline"]
Box = tuple[float, float, float, float]  # left, top, width and height, as fractions of the view
VisitKind = Literal["arrive", "leave"]
ToUnix = Callable[[float], float]  # dates a run's steady seconds


def event_id(boot_id: str, window: int) -> str:
    return f"{boot_id}-{window}"


def iso_time(unix: float) -> str:
    """In this computer's time zone, with its offset."""
    return datetime.fromtimestamp(round(unix, 3), UTC).astimezone().isoformat(timespec="milliseconds")


@dataclass(frozen=True, slots=True)
class Event:
    """A step in a window's life: one speculate, a rollback for each change of label, then one commit."""

    id: str
    window: int
    node: str
    kind: Kind
    label: str
    confidence: float
    exit: int | None  # 1 to 3; 0 for a blank frame; None from a node that does not classify
    level: int
    bytes: int
    latency_ms: float
    volts: float | None  # None on steady power
    reason: Reason | None = None  # of a commit
    time: str | None = None  # of the capture, in ISO 8601
    estimated: bool = False  # the time is a guess, because the node's clock has stopped since
    box: Box | None = None  # of a watching node's region

    def fields(self) -> dict[str, Any]:
        return _fields(self, ("reason", "time", "estimated", "box"))


@dataclass(frozen=True, slots=True)
class Visit:
    """A label has come into a node's view, or has been gone for the hold. Each visit has one of each."""

    kind: VisitKind
    visit: str  # never repeated
    node: str
    label: str
    time: str  # of the first capture with the label, or of the first without it
    count: int  # the most at once so far
    estimated: bool = False
    continues: str | None = None  # an earlier visit that only seemed to end, of which this is the rest

    @property
    def whole(self) -> str:
        """The id under which it is stored and pictured."""
        return self.continues or self.visit

    def fields(self) -> dict[str, Any]:
        return _fields(self, ("estimated", "continues"))


@dataclass(frozen=True, slots=True)
class Photo:
    """A visit's picture. A later one replaces it, perhaps after the visit has ended."""

    visit: str
    node: str
    label: str
    time: str
    decoding: "Decoding"

    @property
    def jpeg(self) -> bytes:
        return self.decoding.jpeg


@dataclass(frozen=True, slots=True)
class Notice:
    """Anything else worth a line: a node's hello, its log, lost results, drift."""

    node: str
    kind: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        return {"node": self.node, "kind": self.kind, "text": self.text} | self.details


Report = Event | Visit | Notice


def _fields(report: Event | Visit, optional: tuple[str, ...]) -> dict[str, Any]:
    return {
        name: value for name in report.__slots__ if (value := getattr(report, name)) or name not in optional
    }
