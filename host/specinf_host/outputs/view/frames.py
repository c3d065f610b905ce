"""A window as the page gets it: the steps of its life, and its frames as one image."""

import io
import math
from typing import Any

import numpy as np
from PIL import Image

from specinf_host.outputs.clock import unix_of
from specinf_host.outputs.windows import WindowLog


def describe(window: WindowLog) -> dict[str, Any]:
    """Its layers and events, each event after the layers that it rests on."""
    layers = [
        (index, {"kind": "layer", "bytes": layer.wire_bytes}) for index, layer in enumerate(window.layers)
    ]
    events = [(window.layers_before(event) - 0.5, event.fields()) for event in window.events]
    return {
        "id": window.id,
        "key": window.first_revision,
        "time": captured(window),
        "of": window.codec.layer_count(window.events[-1].level),
        "steps": [step for _, step in sorted([*layers, *events], key=lambda placed: placed[0])],
    }


def captured(window: WindowLog) -> float:
    return unix_of(window.events[0].time or "")


def as_png(window: WindowLog, layers: int) -> bytes | None:
    """Its frames after its first layers, tiled."""
    frames = window.frames(layers)
    if frames is None:
        return None
    columns = math.ceil(math.sqrt(len(frames)))
    padded = np.concatenate([frames, np.zeros((-len(frames) % columns, *frames.shape[1:]), np.uint8)])
    tiled = np.vstack([np.hstack(row) for row in padded.reshape(-1, columns, *frames.shape[1:])])
    png = io.BytesIO()
    Image.fromarray(tiled.squeeze()).save(png, "png")
    return png.getvalue()
