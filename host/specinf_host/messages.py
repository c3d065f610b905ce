"""What a connection and the fusion engine say to each other, free of any wire format."""

from dataclasses import dataclass

import numpy as np

from specinf_host.events import Box


@dataclass(frozen=True, slots=True)
class Booted:
    """The node has started afresh: its windows count from 0 and its unsent layers are gone."""

    boot_id: str  # never repeated, so that it and a window's number make an event's id


@dataclass(frozen=True, slots=True)
class Result:
    """The node's own answer for a window."""

    window: int
    label: int
    confidence: float
    exit: int  # 0 for a black or saturated frame, which has no label
    level: int
    volts: float | None
    price: float  # the doubt that one more byte must remove to be worth the node's energy
    age_s: float  # since capture
    layers_kept: bool  # whether the node can still be asked for layers
    wire_bytes: int
    estimated: bool = False  # the age is a guess, because the node's clock has stopped since
    box: Box | None = None  # the window's region, if the node watches
    boot: str = ""  # the id of the boot that made it, if it comes from the node's store


@dataclass(frozen=True, slots=True)
class Triggered:
    """A trigger has fired. The result for `window`, of the capture that follows, will say what came."""

    window: int
    age_s: float
    volts: float | None
    wire_bytes: int


@dataclass(frozen=True, slots=True)
class Subject:
    """A region that the node has followed from capture to capture, and believes in."""

    number: int  # no other subject has it while this one is in view
    label: int
    confidence: float
    box: Box


@dataclass(frozen=True, slots=True)
class InView:
    """All that a watching node holds to be in view after a capture, and so until it says otherwise."""

    # With the boot's id, which for a stored one may be an earlier boot's, this is never repeated.
    id: str
    subjects: tuple[Subject, ...]
    age_s: float  # since capture
    estimated: bool = False
    is_change: bool = True  # else it only repeats who was there at the last change, and dates nothing


@dataclass(frozen=True, slots=True)
class Picture:
    """The whole view at one capture, as far as it has come. More of it may follow, under the same id."""

    id: str  # as that capture's InView would have
    age_s: float
    data: bytes  # what specinf_node.vision.picture codes, or the camera's own JPEG
    asked: bool = False  # whether it answers the host's request for a look, and is no visit's best moment


@dataclass(frozen=True, slots=True)
class Recalled:
    """A visit that an earlier run ended, from the record. The node may yet show that it went on."""

    visit: str
    label: str
    count: int
    arrived: float  # in Unix time
    left: float
    left_estimated: bool


@dataclass(frozen=True, slots=True)
class Layer:
    """One whole layer of the window that starts at the node's capture number `window`."""

    window: int
    level: int
    index: int
    payload: bytes
    wire_bytes: int


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a streaming node has come."""

    captures: int
    volts: float | None
    price: float


@dataclass(frozen=True, slots=True)
class Dropped:
    """The node will send no more layers of this window, or of any if `window` is None."""

    window: int | None


@dataclass(frozen=True, slots=True)
class Silent:
    """The node has missed its signs of life, so what it last had in view no longer counts."""


@dataclass(frozen=True, slots=True)
class Gone:
    """The run has ended: nothing more will come."""


@dataclass(frozen=True, slots=True)
class Samples:
    """A run of the fast stream, float32 (samples, channels). A jump in `first` is a gap."""

    first: int
    hz: float
    values: np.ndarray


@dataclass(frozen=True, slots=True)
class More:
    """Send layers `first` up to but not including `stop`, as soon as the window has been captured."""

    window: int
    first: int
    stop: int


@dataclass(frozen=True, slots=True)
class Enough:
    """The window is committed: the node may forget it."""

    window: int
    # The commit, if the host's network had a say in it. A watching node adds it to its subject's evidence.
    label: int | None = None
    confidence: float = 0.0


Message = (
    Booted | Result | Triggered | InView | Picture | Layer | Progress | Dropped | Samples  # from a node
    | Recalled | Silent | Gone  # from the host itself
)  # fmt: skip
Request = More | Enough
