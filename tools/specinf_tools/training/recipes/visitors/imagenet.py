"""The host's network as it starts: ResNet-18's first three stages, with ImageNet's weights.

ResNet-18 expects larger images than a window, so it sees the window at twice the size. That enlarging and
the first convolution, 7x7 at stride 2, are both linear, and together they are one 5x5 convolution.
"""

from collections.abc import Iterator, Mapping, Sequence

import keras
import numpy as np
from keras import layers

from specinf_host.model.crop import SIDE
from specinf_tools.training.networks import ConvUnit, Exit
from specinf_tools.training.shapes import Conv

WEIGHTS = "timm/resnet18.a1_in1k"
WIDTHS = (64, 64, 128, 128, 256, 256)  # of its blocks
INPUT_GAIN = 64 / 57  # from our scale of pixels to ImageNet's
EPSILON = 1e-5  # of its normalisations
ENLARGING = np.maximum(1 - np.abs(np.arange(-3, 4)[:, None] / 2 - 0.25 - np.arange(-2, 3)), 0)  # 7 taps of 5


def resnet(classes: int, widths: Sequence[int] = WIDTHS) -> keras.Model:
    """From a decoded window, 0 to 255, to its logits and its pooled features."""
    window = keras.Input((SIDE, SIDE, 3))
    stem = ConvUnit(Conv(64, side=5), name="stem")
    features = layers.MaxPool2D(3, 2, "same")(stem(layers.Rescaling(1 / 64, -2)(window)))
    for block, width in enumerate(widths):
        halves = width != features.shape[-1]
        residue = ConvUnit(Conv(width, stride=1 + halves), name=f"block{block}_1")(features)
        residue = ConvUnit(Conv(width), relu=False, name=f"block{block}_2")(residue)
        if halves:
            shortcut = ConvUnit(Conv(width, side=1), relu=False, name=f"block{block}_shortcut")
            features = shortcut(layers.AveragePooling2D(2, padding="same")(features))
        features = layers.ReLU()(features + residue)
    return keras.Model(window, [Exit(classes)(features), layers.GlobalAveragePooling2D()(features)])


def in_float32(host: keras.Model) -> keras.Model:
    """A copy of a `resnet` that can be converted for LiteRT."""
    widths = [layer.output.shape[-1] for layer in host.layers if isinstance(layer, layers.ReLU)]
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    copy = resnet(host.outputs[0].shape[-1], widths)
    keras.config.set_dtype_policy(policy)
    copy.set_weights(host.get_weights())
    return copy


def download() -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download(WEIGHTS, "model.safetensors"))


def take_weights(host: keras.Model, weights: Mapping[str, np.ndarray]) -> None:
    """Each filter gets a length of 1, and its gain goes to the variance, so one learning rate suits all."""
    for name, conv, norm in names():
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + EPSILON)
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * gain
        if name == "stem":
            kernel = INPUT_GAIN * np.einsum("yxio,ya,xb->abio", kernel, ENLARGING, ENLARGING)
        matrix = kernel.reshape(-1, len(gain))
        length = np.linalg.norm(matrix, axis=0) + 1e-6
        unit = host.get_layer(name)
        statistics = unit.norms[0]
        unit.matrix.assign(matrix / length)
        statistics.beta.assign(weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"])
        statistics.moving_variance.assign(length**-2 - statistics.epsilon)


def names() -> Iterator[tuple[str, str, str]]:
    """Each unit's name here, with those of its convolution and normalisation there."""
    yield "stem", "conv1", "bn1"
    for block in range(len(WIDTHS)):
        theirs = f"layer{block // 2 + 1}.{block % 2}"
        for number in 1, 2:
            yield f"block{block}_{number}", f"{theirs}.conv{number}", f"{theirs}.bn{number}"
        if block and not block % 2:
            yield f"block{block}_shortcut", f"{theirs}.downsample.0", f"{theirs}.downsample.1"
