"""One frozen network of a fusion model, run by LiteRT."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from specinf_host.errors import UserError

STANDARD_ERROR = 2


class Part:
    """Takes float32 values of any shape, and gives its outputs as flat vectors."""

    def __init__(self, path: Path) -> None:
        try:
            with _quietly():
                self._interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise UserError(f"LiteRT cannot run {path} ({error}): train the model again") from None
        inputs = sorted(self._interpreter.get_input_details(), key=_place)
        self.shapes = [tuple(map(int, tensor["shape"])) for tensor in inputs]
        self._inputs = inputs
        # The converter shuffles outputs, but their names keep the order in which they were declared.
        outputs = sorted(self._interpreter.get_output_details(), key=lambda tensor: tensor["name"])
        self._outputs = outputs
        self.output_sizes = [math.prod(map(int, tensor["shape"])) for tensor in outputs]

    @classmethod
    def optional(cls, path: Path) -> "Part | None":
        return cls(path) if path.is_file() else None

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        """Run on `values`, which are dealt out in order if there are several inputs."""
        rest = np.asarray(values, np.float32).ravel()
        for tensor, shape in zip(self._inputs, self.shapes, strict=True):
            size = math.prod(shape)
            self._interpreter.set_tensor(tensor["index"], _quantised(rest[:size].reshape(shape), tensor))
            rest = rest[size:]
        self._interpreter.invoke()
        return [
            _real(self._interpreter.get_tensor(tensor["index"]).ravel(), tensor) for tensor in self._outputs
        ]


def _quantised(values: np.ndarray, tensor: dict[str, Any]) -> np.ndarray:
    if np.issubdtype(tensor["dtype"], np.integer):
        (scale, zero), limits = tensor["quantization"], np.iinfo(tensor["dtype"])
        values = np.rint(values / (scale or 1) + zero).clip(limits.min, limits.max)
    return values.astype(tensor["dtype"], copy=False)


def _real(values: np.ndarray, tensor: dict[str, Any]) -> np.ndarray:
    scale, zero = tensor["quantization"]
    return (values.astype(np.float32) - zero) * scale if scale else values


def _place(tensor: dict[str, Any]) -> int:
    """Inputs go slow, fast, arrival. Those named otherwise keep their order, in the place of `slow`."""
    return 2 if "arrival" in tensor["name"] else "fast" in tensor["name"]


@contextmanager
def _quietly() -> Iterator[None]:
    """LiteRT announces its delegate on standard error, from C++, and has no switch for that."""
    saved = os.dup(STANDARD_ERROR)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), STANDARD_ERROR)
    try:
        yield
    finally:
        os.dup2(saved, STANDARD_ERROR)
        os.close(saved)
