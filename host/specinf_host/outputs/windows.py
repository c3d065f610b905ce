"""The latest windows, each with its events and its layers: what the page shows and `export` saves."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from specinf_host.codec import Codec, CorruptLayer
from specinf_host.events import Event, Report, event_id
from specinf_host.messages import Booted, Layer, Message, Result, Triggered
from specinf_host.model import Model
from specinf_host.observer import Observer

CAPACITY = 10_000  # far more than can be waiting for layers at once


@dataclass(slots=True)
class WindowLog:
    id: str
    node: str
    codec: Codec
    first_revision: int
    revision: int = 0  # of its last change
    events: list[Event] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)  # the leading run, which is what decodes
    _early: dict[int, Layer] = field(default_factory=dict)  # layers that overtook a lost one
    _wire_bytes: int = 0
    _bytes_at_layer: list[int] = field(default_factory=list)  # received by the time that each could be used

    @property
    def commit(self) -> Event | None:
        return self.events[-1] if self.events and self.events[-1].kind == "commit" else None

    @property
    def is_whole(self) -> bool:
        return bool(self.layers) and len(self.layers) >= self.codec.layer_count(self.layers[0].level)

    def receive(self, message: Result | Triggered | Layer) -> None:
        self._wire_bytes += message.wire_bytes
        if isinstance(message, Layer) and message.index >= len(self.layers):
            self._early[message.index] = message
            while len(self.layers) in self._early:
                self.layers.append(self._early.pop(len(self.layers)))
                self._bytes_at_layer.append(self._wire_bytes)

    def layers_before(self, event: Event) -> int:
        """How many layers an event rests on. Its time cannot tell, since one read may bring several."""
        return sum(received <= event.bytes for received in self._bytes_at_layer)

    def frames(self, layers: int | None = None) -> np.ndarray | None:
        """The frames (count, height, width, channels) after the first `layers`; None if none decodes."""
        if not self.layers:
            return None
        decoder = self.codec.decoder(self.layers[0].level)
        for layer in self.layers[:layers]:
            try:
                decoder.add(layer.payload)
            except CorruptLayer:
                break
        return decoder.frames(restored=True) if decoder.layers else None


class RecentWindows(Observer):
    """Holds `capacity` windows. Past that, a node with at least its share hands its oldest to `forget`."""

    def __init__(
        self, capacity: int = CAPACITY, forget: Callable[[WindowLog], None] = lambda _: None
    ) -> None:
        self.of_node: dict[str, dict[str, WindowLog]] = defaultdict(dict)  # by id, oldest first
        self.revision = 0  # counts changes
        self._room = self.capacity = capacity
        self._forget = forget
        self._boot_ids: dict[str, str] = {}
        self._codecs: dict[str, Codec] = {}  # by node
        self._codec_of_folder: dict[Path, Codec] = {}

    def all(self) -> Iterator[WindowLog]:
        return (window for windows in self.of_node.values() for window in windows.values())

    def codec(self, node: str) -> Codec:
        return self._codecs[node]

    def model(self, node: str, model: Model, now: float) -> None:
        if model.folder not in self._codec_of_folder:
            self._codec_of_folder[model.folder] = Codec.load(model)
        self._codecs[node] = self._codec_of_folder[model.folder]

    def message(self, node: str, message: Message | None, now: float) -> None:
        if isinstance(message, Booted):
            self._boot_ids[node] = message.boot_id
        elif isinstance(message, Result | Triggered | Layer) and node in self._boot_ids:
            stored_by = message.boot if isinstance(message, Result) else ""
            self._change(node, event_id(stored_by or self._boot_ids[node], message.window)).receive(message)

    def event(self, event: Report, now: float) -> None:
        if isinstance(event, Event) and event.node in self._codecs:
            self._change(event.node, event.id).events.append(event)

    def _change(self, node: str, id: str) -> WindowLog:
        self.revision += 1
        windows = self.of_node[node]
        if id not in windows:
            if self._room:
                self._room -= 1
            else:
                has_its_share = len(windows) * len(self.of_node) >= self.capacity
                fullest = windows if has_its_share else max(self.of_node.values(), key=len)
                self._forget(fullest.pop(next(iter(fullest))))
            windows[id] = WindowLog(id, node, self._codecs[node], self.revision)
        windows[id].revision = self.revision
        return windows[id]
