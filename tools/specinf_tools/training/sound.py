"""Trains a CIFAR-10 model's sound encoder on the reference data, and calibrates the model with it.

The encoder hears a second of sound and gives each class's log likelihood ratio, which the host adds to
the camera's logits. The ratios are 0 for a sound that it does not know, and never more than a few nats,
since what is heard need not be what is seen.
"""

from collections.abc import Sequence
from pathlib import Path

import click
import keras
import numpy as np
from keras import layers, ops
from rich.progress import track

from specinf_host.fusion.networks import FAST
from specinf_host.model import Model
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.training.camera_fusion import fit_camera
from specinf_tools.training.conversion import save_tflite
from specinf_tools.training.fusion.networks import fast_front
from specinf_tools.training.loop import Loop, Objective, Tensor, adamw
from specinf_tools.training.losses import cross_entropy
from specinf_tools.training.workspace import Workspace

COINCIDENCE = 0.4  # the chance that a known sound has nothing to do with the frame
VARIANTS = 24  # of each clip
EPOCHS = 10
BATCH = 64
SMOOTHING = 0.05  # of the labels
HELD_OUT = 2900  # the last of the training images, which the networks never saw


def train_encoder(
    loop: Loop, clips: np.ndarray, labels: np.ndarray, classes: int, hz: int, unrelated: Sequence[np.ndarray]
) -> keras.Model:
    """`clips` is (N, samples). `unrelated` holds long recordings of things that are none of the classes."""
    rng = loop.rng
    length = clips.shape[1]
    front = fast_front(
        WindowLayout(1, (0, 0, 0), 0, length, 1, hz, None)
    )  # it reads only the fast stream's fields
    spectra, targets = [], []
    for _ in range(VARIANTS):
        others = [_other(rng, length, unrelated) for _ in range(len(clips) // 2)]
        varied = [_varied(rng, clip, _other(rng, length, unrelated)) for clip in [*clips, *others]]
        spectra.append(np.asarray(front(np.array(varied, np.float32)[..., None]), np.float16))
        targets.append(np.append(labels, [classes] * len(others)))
    trunk = _trunk(spectra[0].shape[1:], classes + 1)
    inputs = np.concatenate(spectra)
    wanted = np.eye(classes + 1, dtype=np.float32)[np.concatenate(targets)] * (1 - SMOOTHING)
    wanted += SMOOTHING / (classes + 1)

    def batch(_: int) -> tuple[np.ndarray, np.ndarray]:
        rows = rng.integers(len(inputs), size=BATCH)
        return inputs[rows], wanted[rows]

    def loss(spectra: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(targets, trunk(spectra, training=True))

    steps = EPOCHS * len(inputs) // BATCH
    loop.fit("The sound encoder", steps, batch, Objective(trunk, loss, adamw(4e-3, steps, 0.05)))

    chances = ops.softmax(trunk(front.output))
    known, unknown = chances[:, :classes], chances[:, classes:]
    return keras.Model(front.input, ops.log(COINCIDENCE + (1 - COINCIDENCE) * (classes * known + unknown)))


def _trunk(shape: tuple[int, ...], outputs: int) -> keras.Model:
    spectrum = keras.Input(shape)
    hidden = ops.expand_dims(spectrum, -1)
    for width, stride in [(16, 2), (32, 2), (48, 2), (64, 1)]:
        hidden = layers.Conv2D(width, 3, stride, "same", use_bias=False)(hidden)
        hidden = ops.relu(layers.BatchNormalization(momentum=0.9)(hidden))
    pooled = ops.concatenate([ops.mean(hidden, (1, 2)), ops.mean(ops.max(hidden, 1), 1)], -1)
    return keras.Model(spectrum, layers.Dense(outputs)(layers.Dropout(0.3)(pooled)))


def _other(rng: np.random.Generator, length: int, unrelated: Sequence[np.ndarray]) -> np.ndarray:
    """A piece of an unrelated recording, or else noise from white to brown, a hum or silence."""
    if unrelated and rng.random() < 0.65:
        recording = unrelated[int(rng.integers(len(unrelated)))]
        start = rng.integers(len(recording) - length)
        return recording[start : start + length]
    spectrum = np.fft.rfft(rng.normal(size=length))
    noise = np.fft.irfft(spectrum / np.arange(1, len(spectrum) + 1) ** rng.uniform(0, 1), length)
    hum = np.sin(np.arange(length) * np.pi * 10 ** rng.uniform(-2, 0)) * 10 ** rng.uniform(-2, 2)
    return (noise / noise.std() + hum) * 0.05 * (rng.random() > 0.05)


def _varied(rng: np.random.Generator, clip: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The clip at another speed, moment and tone, perhaps cut short, perhaps over a background."""
    length = len(clip)
    places = np.arange(length) * np.exp(rng.normal(0, 0.12)) + rng.uniform(0, length)
    sound = np.interp(places, np.arange(length), clip, period=length)
    sound += rng.uniform(-0.9, 0.9) * np.roll(sound, 1)
    if rng.random() < 0.3:
        near = np.abs(np.arange(length) - np.abs(sound).argmax()) < rng.uniform(0.12, 0.5) * length
        sound *= near
    if rng.random() < 0.5:
        sound += background * sound.std() / (background.std() + 1e-9) * 10 ** rng.uniform(-2, -0.4)
    return sound


def _heard_with(
    labels: np.ndarray, sounds: np.ndarray, sound_labels: np.ndarray, unrelated: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """A sound for each image: in equal shares of its own class, of any class, and of none."""
    rng = np.random.default_rng(0)
    heard = []
    for label, kind in zip(labels, rng.integers(3, size=len(labels)), strict=True):
        choices = [sounds[sound_labels == label], sounds, sounds[:0]][kind]
        heard.append(rng.choice(choices) if len(choices) else _other(rng, sounds.shape[1], unrelated))
    return heard


@click.command(help=__doc__)
@click.argument("name", metavar="MODEL")
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--keep", is_flag=True, help="Keep the encoder that is there, and only calibrate.")
def main(name: str, data: Path, keep: bool) -> None:
    model = Model.load(name)

    def split(part: str) -> tuple[np.ndarray, np.ndarray, int, list[np.ndarray]]:
        sounds = np.load(data / "sounds" / f"{part}.npz")
        unrelated = [np.load(data / task / f"{part}.npz")["fast"][:, 0] for task in ("words", "actions")]
        return sounds["x"], sounds["y"], int(sounds["hz"]), unrelated

    if not keep:
        sounds, labels, hz, unrelated = split("train")
        workspace = Workspace(model.folder, sounds, labels)
        encoder = train_encoder(
            Loop(workspace.checkpoints, track), sounds, labels, len(model.classes), hz, unrelated
        )
        save_tflite(encoder, workspace.draft / FAST)
        workspace.publish()
    sounds, labels, hz, unrelated = split("val")
    images = np.load(data / "cifar10" / "train.npz")
    pixels, truth = images["x"][-HELD_OUT:], images["y"][-HELD_OUT:]
    for line in fit_camera(model, pixels, truth, _heard_with(truth, sounds, labels, unrelated), hz):
        click.echo(line)


if __name__ == "__main__":
    main()
