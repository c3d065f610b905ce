"""All that a run's events depend on, beside its model and its packets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from specinf_host.events import ToUnix
from specinf_host.fusion import Engine, FusionModel, Settings

EVERY_NODE = ""


@dataclass(frozen=True)
class Options:
    settings: Settings = field(default_factory=Settings)
    fast_stream_nodes: Sequence[str] = ()
    only: Sequence[str] = ()
    count: int | None = None

    def engine(self, fusion: FusionModel, node: str, unix: ToUnix | None = None) -> Engine:
        fast_stream = node in self.fast_stream_nodes or EVERY_NODE in self.fast_stream_nodes
        # A streaming node has no link to spare for frames that are only to be looked at.
        whole_frames = self.settings.whole_frames and not fusion.model.task.streams
        settings = replace(self.settings, fast_stream=fast_stream, whole_frames=whole_frames)
        return Engine(fusion, node, settings, unix=unix)
