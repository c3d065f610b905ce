"""Puts a user's own frozen parts into a model's folder."""

import math
import shutil
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from specinf_host.errors import UserError
from specinf_host.fusion.networks import FAST, HEAD, SLOW
from specinf_host.fusion.part import Part
from specinf_tools.datasets.layout import GREYS_A_NEPER, WindowLayout
from specinf_tools.training.conversion import save_tflite
from specinf_tools.training.fusion import networks


class OwnParts(NamedTuple):
    """A user's files, each Keras or .tflite."""

    slow: Path
    fast: Path
    head: Path


def adopt(own: OwnParts, layout: WindowLayout, classes: int, folder: Path) -> keras.Model | None:
    """Copy or convert a user's parts, check that they fit the data, and return the head if it is Keras."""
    head = None
    for source, name in zip(own, (SLOW, FAST, HEAD), strict=True):
        if source.suffix.lower() == ".tflite":
            shutil.copyfile(source, folder / name)
            continue
        network = _load(source)
        if name == HEAD:
            head = network = _taking_one_vector(network)
        elif name == SLOW and layout.sample_unit:
            network = _taking_frames(network, layout, source)
        elif name == SLOW:
            _require(source, "takes", network.input_shape[1:], (layout.frames, *layout.shape))
        else:
            _require(source, "takes", network.input_shape[1:], (layout.fast_samples, layout.fast_channels))
        save_tflite(network, folder / name, halve=False)

    slow, fast, fused = (Part(folder / name) for name in (SLOW, FAST, HEAD))
    _require(own.slow, "takes", slow.shapes[0], (layout.frames, *layout.shape))
    _require(own.fast, "takes", fast.shapes[0], (layout.fast_samples, layout.fast_channels))
    features = slow.output_sizes[0] + fast.output_sizes[0]
    _require(own.head, "takes", (sum(map(math.prod, fused.shapes)),), (features,))
    _require(own.head, "gives", (fused.output_sizes[0],), (classes,))
    return head


def _load(path: Path) -> keras.Model:
    try:
        network = keras.saving.load_model(path, compile=False)
    except (ValueError, TypeError, OSError, KeyError) as error:
        cause = str(error).splitlines()[0][:120]
        raise UserError(f"Keras cannot load {path} ({cause}): give a .keras, .h5 or .tflite file") from None
    network.trainable = False
    return network


def _taking_one_vector(head: keras.Model) -> keras.Model:
    """A head with an input for each stream, or with shaped inputs, behind one vector: slow, then fast."""
    inputs = sorted(head.inputs, key=lambda tensor: "fast" in tensor.name)
    sizes = [math.prod(tensor.shape[1:]) for tensor in inputs]
    features = keras.Input((sum(sizes),))
    pieces = ops.split(features, np.cumsum(sizes)[:-1].tolist(), 1) if len(sizes) > 1 else [features]
    shaped = [
        ops.reshape(piece, (-1, *tensor.shape[1:])) for piece, tensor in zip(pieces, inputs, strict=True)
    ]
    return keras.Model(features, keras.Model(inputs, head.outputs[0])(shaped))


def _taking_frames(encoder: keras.Model, layout: WindowLayout, source: Path) -> keras.Model:
    """An encoder of samples, behind the unpacking of the frames that carry them."""
    frames = keras.Input((layout.frames, *layout.shape))
    neper = ops.exp(networks.unpacked(layout, frames) / GREYS_A_NEPER)
    samples = (neper - 1 / neper) * (layout.sample_unit or 0) / 2  # LiteRT has no sinh
    _require(source, "takes", encoder.input_shape[1:], samples.shape[1:])
    return keras.Model(frames, encoder(ops.reshape(samples, (-1, *encoder.input_shape[1:]))))


def _require(source: Path, verb: str, found: tuple[int, ...], needed: tuple[int, ...]) -> None:
    if [side for side in found if side != 1] != [side for side in needed if side != 1]:
        raise UserError(
            f"{source} {verb} {found}, and this data needs {needed}: "
            "check the parts' order, and --window, --size and --grey"
        )
