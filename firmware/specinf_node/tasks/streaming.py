"""The node that streams: it keeps its last frames in a ring, and codes whichever window the host names."""

from specinf_node.compat import const, ticks_add, ticks_diff
from specinf_node.protocol import packets
from specinf_node.tasks.loop import Loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from specinf_node.energy.gate import Gate
    from specinf_node.interfaces import Board, NodeModel
    from specinf_node.vision.coder import LayerCoder

_RING_BYTES = const(128 * 1024)
_MOST_LATE_MS = const(2000)  # that the node makes up by capturing faster
_STEPS_WHEN_LATE = const(8)


class StreamingNode(Loop):
    """A window is named by its first capture. Captures are the host's clock, so sleep counts as some."""

    gate: "Gate"

    def __init__(
        self,
        board: "Board",
        model: "NodeModel",
        gate: "Gate",
        key: "bytes | None" = None,
        coder: "LayerCoder | None" = None,
        wait_for_host: bool = False,
        ring_bytes: int = _RING_BYTES,
    ) -> None:
        if model.FRAMES > packets.MAX_RING:
            raise ValueError("a window has at most %d frames" % packets.MAX_RING)
        frames = ring_bytes // (2 * model.HEIGHT * model.WIDTH * model.CHANNELS)
        frames = min(max(frames, 2 * model.FRAMES), packets.MAX_RING)
        super().__init__(board, model, gate, key, coder, wait_for_host, frames)
        self._sender.level = model.DEFAULT_LEVEL  # windows overlap, so all frames share one level
        self._progress_turns = min(max(packets.PROGRESS_MS // model.FRAME_MS, 1), packets.MAX_AHEAD // 2)
        self._turns_to_progress = 0
        self._frame_due = board.ticks_ms()

    def turn(self) -> None:
        board = self.board
        gate = self.gate
        if not self._may_start():
            return
        self.clock.update()
        woke_at = board.ticks_ms()
        if not self.captures or ticks_diff(woke_at, self._frame_due) > _MOST_LATE_MS:
            self._frame_due = woke_at
        if self._wake(gate) and (gate.steady or gate.listen_ms):
            self.capture()
            self._frame_due = ticks_add(self._frame_due, self.model.FRAME_MS)
            for _ in range(_STEPS_WHEN_LATE):
                self.step(0)
            self._serve_until(self._frame_due)
            self._rest_ms(gate, woke_at)
        else:
            self._sleep(self._rest_ms(gate, woke_at), self._sender.oldest < self.captures, False)
            missed = ticks_diff(board.ticks_ms(), self._frame_due) // self.model.FRAME_MS
            self._frame_due = ticks_add(self._frame_due, missed * self.model.FRAME_MS)
            self._advance(missed)
            self._sender.oldest = self.captures
            self._turns_to_progress = 0

    def capture(self) -> None:
        """Take the next frame now."""
        if self.board.capture(self.pixels):
            self.model.transform(self._sender.level, self.pixels, self.ring[self.captures % len(self.ring)])
            self._advance(1)
        if not self._turns_to_progress:
            self._turns_to_progress = self._progress_turns
            self._progress_due = True
            if not self.uplink.accepted and self._may_call():
                self.uplink.call(self._silent_turns > 2)
        self._turns_to_progress -= 1

    def _advance(self, captures: int) -> None:
        self.captures += captures
        self._sender.oldest = max(self._sender.oldest, self.captures - len(self.ring))
        self._sender.newest = self.captures - self.model.FRAMES

    def _obey(self, kind: int, window: int) -> None:
        if kind == packets.WELCOME:
            self._progress_due = True
        Loop._obey(self, kind, window)
