"""Windows as the rivals send them, a frame at a time: what that costs, and what the slow encoder sees."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from specinf_host.codec import Codec, fit_to_coefficients
from specinf_host.codec.codec import batches
from specinf_host.fusion.networks import Embedding, Networks
from specinf_host.model import Model
from specinf_node.protocol import packets
from specinf_tools.training.fusion.time_order import QUALITIES, Quality, TimeOrder, filled, sent_frames

FOLDER = "rivals"  # within a model's
ONE_LAYER_BYTES = 1e9  # a first layer this large holds the whole frame
COARSENESS = (1, 2, 4, 8, 16)  # the quantisers that a rival may choose, as multiples of blocking's
ESCAPED = 1 + 9 / 256  # nine byte values take two bytes on the wire


class CodedWindows:
    """A window's first frame is predicted from the mean picture, and each other from the last sent."""

    def __init__(self, model: Model, windows: np.ndarray, coarseness: int = 1) -> None:
        self.frames = model.frames
        self.networks = Networks(model)
        self._codec = Codec.load(Model.load(model.folder / FOLDER))
        self._first_plan = 2 * len(QUALITIES) * COARSENESS.index(coarseness)
        order = TimeOrder(self._codec.plans[self._first_plan].level.step)
        self.coefficients = cache(lambda band: _coefficients(model, order, windows, band))
        self._pictures = cache(lambda band: order.pictures(windows, Quality(1, band)))
        self.sizes = cache(self._sizes)
        self.see = cache(self._see)

    @staticmethod
    def fit_coder(model: Model, order: TimeOrder, windows: np.ndarray) -> None:
        """Our own range coder, with odds for first frames and for changes, at each quantiser and quality."""
        samples, levels = [], []
        for coarseness, quality in product(COARSENESS, QUALITIES):
            coarser = TimeOrder(order.step * coarseness)
            changes = _changes(_coefficients(model, coarser, windows, quality.band), quality)
            later = changes[:, 1:] if changes.shape[1] > 1 else changes
            samples += [changes[:, :1], later.reshape(-1, 1, *changes.shape[2:])[:: later.shape[1] // 3 + 1]]
            levels += [coarser.level(quality)] * 2
        replace(model, folder=model.folder / FOLDER, frames=1, levels=levels).save()
        fit_to_coefficients(samples, levels, first_bytes=ONE_LAYER_BYTES).save(model.folder / FOLDER)

    def wire_bytes(self, changes: np.ndarray, quality: Quality, first: bool) -> np.ndarray:
        """Of frames that differ by `changes` from their predictions, each in packets as a layer would be."""
        plan = self._first_plan + 2 * QUALITIES.index(quality) + (not first)
        payloads = np.concatenate(
            [self._codec.sizes(batch[:, None], plan)[:, 0] for batch in batches(changes)]
        )
        parts = np.ceil(payloads / packets.MAX_PAYLOAD)
        return payloads * ESCAPED + parts * (packets.LAYER_OVERHEAD + (parts > 1))

    def _sizes(self, quality: Quality) -> np.ndarray:
        """Wire bytes [window, frame sent]."""
        changes = _changes(self.coefficients(quality.band), quality).swapaxes(0, 1)
        return np.stack([self.wire_bytes(frame, quality, not at) for at, frame in enumerate(changes)], axis=1)

    def _see(self, window: int, band: int, arrived: tuple[int, ...]) -> Embedding | None:
        return self.networks.see(filled(self._pictures(band)[window], np.array(arrived))) if arrived else None


def _coefficients(model: Model, order: TimeOrder, windows: np.ndarray, band: int) -> np.ndarray:
    """Each frame's, less those of the mean picture."""
    mean = Codec.load(model).decoder(0).frames()[None, :1]
    return order.coefficients(windows, Quality(1, band)) - order.coefficients(mean, Quality(1, band))


def _changes(coefficients: np.ndarray, quality: Quality) -> np.ndarray:
    sent = coefficients[:, sent_frames(coefficients.shape[1], quality)]
    return np.diff(sent, axis=1, prepend=np.int16(0))
