"""What the firmware needs of a board and of a compiled model. Only type checkers import this module."""

from array import array
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from specinf_node.vision.scanner import ScanKernel


class Link(Protocol):
    """A byte stream to the host. No call blocks longer than it is told to.

    But a radio's first write after a sleep may block while it connects, and is lost if no host comes.
    """

    @property
    def broadcasts(self) -> bool:
        """Whether connecting is dear: the link then drops its connection before each sleep."""

    def readinto(self, buffer: bytearray) -> int:
        """Move what has arrived into `buffer`, and return the count."""

    def write(self, buffer: bytearray, start: int, stop: int) -> int:
        """Send what the link will take of `buffer[start:stop]`, and return the count."""

    def wait(self, timeout_ms: int) -> None:
        """Listen until something arrives or the time is up."""

    def broadcast(self, data: bytearray, count: int) -> None:
        """Send `data[:count]`, a whole advertisement, a few times. Only a radio is asked to."""

    def connected(self) -> bool:
        """Whether a host has connected during a broadcast, whose copies it first lets go."""

    def address(self) -> bytes:
        """A radio's six bytes, the most significant first."""


class Storage(Protocol):
    """NOR flash outside any filesystem. An erased byte is 0xFF, and is written once."""

    blocks: int
    block_bytes: int
    cycles: int  # the erasures that a block stands

    def read(self, block: int, offset: int, buffer: "bytearray | memoryview") -> None: ...

    def write(self, block: int, offset: int, data: "bytearray | memoryview") -> None:
        """The offset and the length are multiples of four."""

    def erase(self, block: int) -> None: ...


class Board(Protocol):
    """The node's only way to the world."""

    armed: bool  # whether a rising trigger ends a sleep

    @property
    def link(self) -> Link: ...

    @property
    def has_trigger(self) -> bool: ...

    @property
    def aes(self) -> "type[Aes]": ...

    def capture(self, pixels: bytearray) -> bool:
        """Fill `pixels` with a frame, or the whole view, in RGB565 or grey. False if there is none."""

    def jpeg(self) -> "bytes | memoryview | None":
        """The camera's own picture, upright, if it makes one. It lasts until the next capture."""

    def triggered(self) -> bool:
        """Whether the trigger has risen since the last call, or has caused this boot."""

    def millivolts(self) -> int:
        """The capacitor's voltage, or 0 on steady power."""

    def ticks_ms(self) -> int:
        """A clock that wraps at 2^30, and counts through `sleep`."""

    def clock_s(self) -> int:
        """A clock below 2^30 that counts through `deep_sleep` too. A board with storage needs one."""

    def set_watchdog(self, timeout_ms: int) -> None:
        """Restart the board after this much time awake, unless this is called again. 0 stops it."""

    def open_storage(self) -> "Storage | None": ...

    def random(self, count: int) -> bytes: ...

    def sleep(self, duration_ms: int) -> None:
        """Sleep with RAM kept and the link deaf."""

    def deep_sleep(self, duration_ms: int) -> None:
        """Sleep, then reboot. It does not return."""

    def load_retained(self, retained: bytearray) -> None:
        """Read the 12 bytes that survive deep sleep. After a loss of power they hold anything."""

    def save_retained(self, retained: bytearray) -> None: ...


class Sensor(Protocol):
    """The microphone or IMU of a fast-stream node."""

    HZ: int
    CHANNELS: int
    FULL_SCALE: int  # what a sample of 32768 stands for: 1 for sound, the range in g for an accelerometer

    missed: int  # samples lost to overflow so far

    def readinto(self, buffer: bytearray) -> int:
        """Move whole samples of little-endian int16 into `buffer` without waiting, and count the bytes."""


class Aes(Protocol):
    """The part of `cryptolib.aes` that a node with a key uses."""

    def __init__(self, key: bytes | bytearray, mode: int, /) -> None: ...

    def encrypt(self, source: bytearray, target: bytearray, /) -> object: ...


class CoderKernel(Protocol):
    """A model's layer coder: a generated module on a board, NumPy on a desktop."""

    CAPACITY: int  # the most bytes that a layer may take
    LAYERS: Sequence[int]  # [level]

    def code(
        self,
        level: int,
        layer: int,
        ring: "Sequence[array[int]]",
        first: int,
        out: bytearray,
        start: int,
        limit: int,
    ) -> int:
        """Write layer 0, or the one after the last, into `out[start:limit]`. Return its stop, or -1."""


class NodeModel(Protocol):
    """A model as the node holds it: a generated module on a board, NumPy kernels on a desktop."""

    DIGEST: bytes
    HEIGHT: int
    WIDTH: int
    CHANNELS: int
    FRAMES: int  # in a window
    FRAME_MS: int  # between a streaming node's captures
    BURSTS: bool  # whether a watching node follows the rules of vision/bursts.py
    DEFERS: bool  # whether its host has a better network, so that the first exit will do when it is asked
    CLASSES: int
    PARKED: int  # the class that is no subject unless it is seen to come, or 0
    STAGES: int  # 0 if the node streams without classifying
    LEVELS: Sequence[tuple[int, int, int]]  # band, chroma band, step
    TRANSFORM_INSTRUCTIONS: Sequence[int]  # [level]
    STAGE_INSTRUCTIONS: Sequence[Sequence[int]]  # [level][stage]
    ACCURACY: Sequence[Sequence[int]]  # [level][stage], out of network.CERTAIN
    DEFAULT_LEVEL: int
    DEFAULT_PRICE: int  # doubt, out of network.CERTAIN, for each million instructions
    CODER: CoderKernel
    SCANNER: "ScanKernel"  # of a model that watches

    logits: bytearray  # of the last stage run: int8, in eighths of a nat, already calibrated

    def transform(self, level: int, pixels: bytearray, coefficients: "array[int]") -> None:
        """Fill int16 `coefficients` [channel][block row][block column][8][8], zero outside the band."""

    def run_stage(self, level: int, stage: int, coefficients: "array[int]") -> None:
        """Run stage 0 on `coefficients`, or a later stage on what the one before it left."""
