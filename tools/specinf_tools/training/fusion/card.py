"""Writes a two-stream model's card."""

from collections.abc import Mapping, Sequence

import numpy as np

from specinf_host.codec import Codec
from specinf_host.fusion.alignment import Aligner
from specinf_host.model import Model
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.streams import noise_name
from specinf_tools.training import markdown
from specinf_tools.training.card import write_card
from specinf_tools.training.fusion.imputers import ImputerAccuracy

SUMMARY = """\
A two-stream model from `specinf-tools train-fusion`. {origin}

- **Window:** {window_s:g} s.
- **Slow stream:** {slow}.
- **Fast stream:** {fast}.
- **Layers:** the first one, two and so on hold {layer_bytes} bytes on average.
- **Alignment:** {alignment}.
- **Classes:** {classes}.
"""
ACCURACY = """\
On the {held_out} held-out windows that also calibrated the model, so new data may score lower. Bytes are
all that either side sends, at the default `--max-loss`.

{scores}
"""
IMPUTATION = """\
On held-out windows at random stages of their arrival. The first row is what the model uses.

{imputers}
"""


def write_fusion_card(
    model: Model,
    origin: str,
    held_out: int,
    scores: Mapping[float, Sequence[tuple[float, float]]],
    imputers: dict[str, ImputerAccuracy],
    credit: str | None,
) -> None:
    """`scores` has, by noise level, the accuracy and bytes of the fast stream, speculating and blocking."""
    layout, aligner = WindowLayout.load(model.folder), Aligner.load(model)
    height, width, channels = model.shape
    colour = "RGB" if channels == 3 else "grey"
    slow = f"{model.frames} {colour} frames of {width}x{height} at {model.frame_hz:g} Hz"
    if layout.sample_unit:
        slow = f"{layout.slow_length} samples at {layout.slow_hz:g} Hz, packed into {slow}"
    summary = SUMMARY.format(
        origin=origin,
        window_s=layout.window_s,
        slow=slow,
        fast=f"{layout.fast_samples} x {layout.fast_channels} samples at {layout.fast_hz:g} Hz",
        layer_bytes=", ".join(f"{total:.0f}" for total in np.cumsum(Codec.load(model).expected_bytes(0))),
        alignment=f"from the content of {aligner.span_s:g} s of frames, at {aligner.layers} layers a window"
        if aligner
        else "by arrival times, because the streams show too little of their offset",
        classes=", ".join(map(markdown.text, model.classes)),
    )
    accuracy = ACCURACY.format(
        held_out=held_out,
        scores=markdown.table(
            ["Fast stream", "Alone", "Speculating", "Its bytes", "Blocking", "Its bytes"],
            (_row(*row) for row in scores.items()),
        ),
    )
    imputation = IMPUTATION.format(
        imputers=markdown.table(
            ["Imputer", "Agrees with the complete answer", "Accuracy"],
            ([name, *map(markdown.percent, score)] for name, score in imputers.items()),
        ),
    )
    write_card(
        model.folder, model.name, summary, {"Accuracy": accuracy, "Imputation": imputation, "Data": credit}
    )


def _row(snr_db: float, scores: Sequence[tuple[float, float]]) -> list[str]:
    (alone, _), *fused = scores
    cells = (cell for accuracy, sent in fused for cell in (markdown.percent(accuracy), f"{sent:.0f}"))
    return [noise_name(snr_db), markdown.percent(alone), *cells]
