"""Codes a window's coefficients as layers, coarse to fine, each when it is asked for."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from array import array
    from collections.abc import Sequence

    from specinf_node.interfaces import NodeModel


class LayerCoder:
    """Serves layers in any order from the model's kernel, which can only go on or start again."""

    def __init__(self, model: "NodeModel") -> None:
        self._kernel = model.CODER
        self.capacity = model.CODER.CAPACITY  # the most bytes that a layer may take
        self._window = self._level = self._next_layer = -1

    def layer_count(self, level: int) -> int:
        return self._kernel.LAYERS[level]

    def encode(
        self,
        window: int,
        ring: "Sequence[array[int]]",
        first: int,
        level: int,
        layer: int,
        out: bytearray,
        start: int,
        limit: int = 1 << 20,
    ) -> int:
        """Write a layer in `out[start:limit]`, and give its stop: -1 if it or an earlier one does not fit.

        The window's frames start at `ring[first]`, and `window` is a number that changes when they do.
        """
        if window != self._window or level != self._level or layer < self._next_layer:
            self._window = window
            self._level = level
            self._next_layer = 0
        if limit > start + self.capacity:  # `min` would cost as much as the rest of this method
            limit = start + self.capacity
        if limit > len(out):
            limit = len(out)
        while True:
            stop = self._kernel.code(level, self._next_layer, ring, first, out, start, limit)
            self._next_layer = self._next_layer + 1 if stop >= 0 else 0
            if stop < 0 or self._next_layer > layer:
                return stop
