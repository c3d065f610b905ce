"""What `bench codec` measures: each layer's bytes, quality and work beside JPEG's, and the scene test."""

import io
from array import array
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from specinf_host.codec import Codec
from specinf_host.model import Model, frontend
from specinf_host.simulation.desktop_model import DesktopModel
from specinf_host.simulation.power.costs import Costs
from specinf_node.vision.scene import SceneWatch
from specinf_tools.bench.node_measures import INTERPRETER_CYCLES
from specinf_tools.compiler.coder import coder_files, emulate_layers
from specinf_tools.compiler.mpy import compile_sources, package_sources
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.reading import read_streams
from specinf_tools.emulator import Emulator
from specinf_tools.emulator.counting import AMPLE_HEAP_BYTES

JPEG_QUALITIES = (1, 3, 5, 7, *range(10, 85, 5), *range(85, 101, 2))
START_OF_SCAN = b"\xff\xda"
EMULATED_WINDOWS = 40
SENSOR_NOISES = (2, 4, 6)
INTRUDER_PIXELS, INTRUDER_CONTRAST = 3, 60

_PROBE = """\
import desktop
import specinf_coder
from specinf_node.vision.coder import LayerCoder

coder = LayerCoder(type("Model", (), {{"CODER": specinf_coder}}))
out = bytearray(coder.capacity)
with open("window", "rb") as file:
    ring = [file.read({frame_bytes}) for _ in range({frames})]


def count(level):
    layers = range(coder.layer_count(level))
    return [desktop.count(coder.encode, 0, ring, 0, level, layer, out, 0) for layer in layers]
"""


@dataclass(frozen=True)
class LayerMeans:
    """Means for a window's layers up to this one."""

    level: int
    layers: int
    bytes: float
    psnr: float
    jpeg_bytes: float | None  # at that PSNR; None outside JPEG's range
    unrestored_psnr: float
    unrestored_jpeg_bytes: float | None
    instructions: int
    cycles: int

    def joules(self, costs: Costs) -> float:
        return self.bytes * costs.byte_j + self.instructions * costs.instruction_j


def psnr(shown: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of each window, in dB. One without error counts as having the error of rounding."""
    errors = np.square(shown - truth.astype(np.float32)).reshape(len(truth), -1).mean(1)
    return 10 * np.log10(255**2 / np.maximum(errors, 1 / 12))


def as_captured(windows: np.ndarray) -> np.ndarray:
    """The pixels that a camera would give."""
    shape = windows.size // windows.shape[-1], 1, windows.shape[-1]
    return frontend.camera_image(frontend.camera_bytes(windows), shape).reshape(windows.shape)


def read_windows(path: Path, model: Model, frames: int) -> np.ndarray:
    """Labelled windows of a two-stream file, evenly spread, with about so many frames in all."""
    streams = read_streams(path)
    middles_s = streams.middles_s[:: max(len(streams) * model.frames // frames, 1)]
    return as_captured(WindowLayout.load(model.folder).slow_windows(streams.slow, middles_s))


class Jpeg:
    """Pillow's baseline JPEG of every frame, without headers, with and without chroma subsampling."""

    def __init__(self, windows: np.ndarray) -> None:
        subsamplings = ("4:4:4", "4:2:0") if windows.shape[-1] == 3 else ("4:4:4",)
        self.curves = {
            subsampling: np.array(
                [self._point(windows, quality, subsampling) for quality in JPEG_QUALITIES]
            ).T
            for subsampling in subsamplings
        }

    def bytes_for(self, decibels: float) -> float | None:
        """The fewest mean bytes at which its mean PSNR is this."""
        sizes = [
            float(np.exp(np.interp(decibels, qualities, np.log(sizes))))
            for qualities, sizes in self.curves.values()
            if qualities[0] <= decibels <= qualities[-1]
        ]
        return min(sizes, default=None)

    @staticmethod
    def _point(windows: np.ndarray, quality: int, subsampling: str) -> tuple[float, float]:
        size, shown = 0, []
        for frame in windows.reshape(-1, *windows.shape[-3:]):
            file = io.BytesIO()
            image = Image.fromarray(frame if frame.shape[-1] == 3 else frame[..., 0])
            image.save(file, "JPEG", quality=quality, subsampling=subsampling)
            scan = file.getvalue().rpartition(START_OF_SCAN)[2]
            size += len(scan) - int.from_bytes(scan[:2]) - 2  # less its header and the file's end marker
            shown.append(np.array(Image.open(file)))
        return psnr(np.reshape(shown, windows.shape), windows).mean(), size / len(windows)


def measure_layers(codec: Codec, windows: np.ndarray, jpeg: Jpeg) -> list[LayerMeans]:
    """Bytes are those of the real coder, and pictures are those that its decoder gives for them."""
    codec = replace(codec, capacity=windows[0].size * 8)  # so that no layer goes uncounted
    overhead = interpreter_instructions(codec, windows[0])
    layers = []
    for level, plan in enumerate(codec.plans):
        sizes, plain, restored = np.mean([_round_trip(codec, window, level) for window in windows], axis=0).T
        emulated = [
            [(cost.instructions, cost.cycles) for _, cost in emulate_layers(codec, coefficients, level)]
            for coefficients in frontend.transform(windows[:EMULATED_WINDOWS], plan.level)
        ]
        work = (np.mean(emulated, axis=0) + np.array([1, INTERPRETER_CYCLES]) * overhead).cumsum(0)
        for index, size in enumerate(sizes.cumsum().tolist()):
            qualities = [(db, jpeg.bytes_for(db)) for db in (restored[index].item(), plain[index].item())]
            layers.append(
                LayerMeans(level, index + 1, size, *qualities[0], *qualities[1], *map(round, work[index]))
            )
    return layers


def interpreter_instructions(codec: Codec, window: np.ndarray) -> float:
    """What MicroPython adds to the kernel for a layer, on average."""
    coefficients = frontend.transform(window, codec.plans[-1].level).astype("<i2")
    level = len(codec.plans) - 1
    kernel = [cost.instructions for _, cost in emulate_layers(codec, coefficients, level)]
    files = compile_sources(package_sources("specinf_node")) | coder_files(codec)
    with Emulator(
        files | {"window": coefficients.tobytes()}, heap_bytes=AMPLE_HEAP_BYTES, exact=True
    ) as board:
        board.run(_PROBE.format(frames=len(coefficients), frame_bytes=coefficients[0].nbytes))
        return float(np.mean(np.subtract(board.evaluate(f"count({level})"), kernel)))


def _round_trip(codec: Codec, window: np.ndarray, level: int) -> list[tuple[int, float, float]]:
    decoder, layers = codec.decoder(level), []
    for payload in codec.encode(window, level):
        decoder.add(payload)
        plain, restored = psnr(np.array([decoder.frames(), decoder.frames(True)]), np.array([window, window]))
        layers.append((len(payload), plain, restored))
    return layers


def measure_scene_test(model: Model, images: np.ndarray) -> dict[str, list[float]]:
    """The share of cases, at each level, that the node takes for a change of scene or for blank."""
    random = np.random.default_rng(0)
    watch = SceneWatch(DesktopModel(model))

    def noisy(sigma: float) -> np.ndarray:
        return np.clip(np.rint(random.normal(images, sigma)), 0, 255).astype(np.uint8)

    def coefficients(frames: np.ndarray, level: int) -> "list[array[int]]":
        blocks = frontend.transform(frames, model.levels[level]).astype(np.int16)
        return [array("h", frame.tobytes()) for frame in blocks]

    def changed(befores: np.ndarray, afters: np.ndarray, level: int) -> float:
        count = 0
        for before, after in zip(coefficients(befores, level), coefficients(afters, level), strict=True):
            watch.forget()
            watch.changed(level, before)
            count += watch.changed(level, after)
        return count / len(images)

    visited = noisy(SENSOR_NOISES[0])
    for image in visited:
        y, x = random.integers(np.subtract(image.shape[:2], INTRUDER_PIXELS - 1))
        patch = image[y : y + INTRUDER_PIXELS, x : x + INTRUDER_PIXELS]
        patch[:] = np.clip(patch + np.copysign(INTRUDER_CONTRAST, 128 - patch.mean()), 0, 255)
    pairs = {f"Changed: sensor noise of {sigma}": (noisy(sigma), noisy(sigma)) for sigma in SENSOR_NOISES}
    pairs[f"Changed: a spot {INTRUDER_PIXELS} pixels wide"] = noisy(SENSOR_NOISES[0]), visited
    pairs["Changed: another image"] = images, np.roll(images, 1, axis=0)
    levels = range(len(model.levels))
    shares = {name: [changed(*pair, level) for level in levels] for name, pair in pairs.items()}
    blank = [[watch.is_blank(level, frame) for frame in coefficients(images, level)] for level in levels]
    return shares | {"Blank": np.mean(blank, axis=1).tolist()}
