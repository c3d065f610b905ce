"""What a connection and the fusion engine say to each other, free of any wire format."""

from dataclasses import dataclass

import numpy as np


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


Message = Booted | Result | Layer | Progress | Dropped | Gone | Samples
Request = More | Enough
