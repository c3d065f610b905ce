"""The networks of the three parts, in Keras."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from specinf_host.model.frontend import BLOCK
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.training.loop import Tensor

FEATURES = 64
WIDTH = 64
MEL_BANDS = 40
SPECTRUM_S = 0.025
MOST_SPECTRA = 64  # in a window: a longer one takes longer hops
MOST_STEPS = 16  # that are pooled into features


def fast_front(layout: WindowLayout) -> keras.Model:
    """Sound becomes a log-mel spectrogram, whatever its loudness. Other samples pass as they are."""
    samples = keras.Input((layout.fast_samples, layout.fast_channels))
    if not layout.has_audio:
        return keras.Model(samples, layers.Identity()(samples))
    hz = layout.fast_hz
    hop = max(round(0.01 * hz), layout.fast_samples // MOST_SPECTRA)
    span = max(round(SPECTRUM_S * hz), hop)
    points = 1 << (span - 1).bit_length()
    to_mel = tf.signal.linear_to_mel_weight_matrix(MEL_BANDS, points // 2 + 1, hz, 60, hz / 2).numpy()

    def log_mel(samples: Tensor) -> Tensor:
        power = tf.abs(tf.signal.stft(tf.reduce_mean(samples, -1), span, hop, points)) ** 2 @ to_mel
        return tf.math.log(power / (tf.reduce_mean(power, (1, 2), keepdims=True) + 1e-6) + 1e-3)

    return keras.Model(samples, layers.Lambda(log_mel)(samples))


def fast_trunk(shape: tuple[int, ...]) -> keras.Model:
    """From what the front gives, (steps, channels), to features."""
    steps = keras.Input(shape)
    return keras.Model(steps, _sequence_features(_normalised(steps)))


def slow_encoder(layout: WindowLayout, sample: np.ndarray) -> keras.Model:
    """From a window of frames, 0 to 255, to features. `sample` holds windows that set the input's scale."""
    frames = keras.Input((layout.frames, *layout.shape))
    if layout.sample_unit:
        return keras.Model(frames, _sequence_features(unpacked(layout, frames) / float(sample.std() + 1)))

    # Motion is faint beside the picture, so it comes in as channels of its own, at its own scale.
    motion = (frames - ops.mean(frames, 1, keepdims=True)) / float(np.sqrt(sample.var(axis=1).mean()) + 1)
    picture = (frames - ops.mean(frames, (1, 2, 3, 4), keepdims=True)) / float(2 * sample.std() + 1)
    height, width, channels = layout.shape
    maps = ops.reshape(ops.concatenate([motion, picture], -1), (-1, height, width, 2 * channels))
    maps = layers.Conv2D(16 * min(channels, 2), 4, 4, activation="relu")(maps)
    while max(maps.shape[1:3]) > 2:
        maps = layers.Conv2D(min(2 * maps.shape[-1], 48), 3, 2, "same", use_bias=False)(maps)
        maps = ops.relu(_normalised(maps))
    steps = ops.reshape(maps, (-1, layout.frames, int(np.prod(maps.shape[1:]))))
    return keras.Model(frames, _sequence_features(steps))


def unpacked(layout: WindowLayout, frames: Tensor) -> Tensor:
    """The companded samples (steps, channels) that frames carry."""
    blocks = ops.reshape(frames, (-1, layout.frames, BLOCK, layout.shape[1] // BLOCK, BLOCK))
    return ops.reshape(ops.swapaxes(blocks, -1, -2), (-1, layout.slow_length, blocks.shape[3])) - 128


def head(slow_weights: np.ndarray, fast_weights: np.ndarray, log_prior: np.ndarray) -> keras.Model:
    """Adds each stream's evidence to the prior, so zero features are a stream that says nothing."""
    model = keras.Sequential([keras.Input((2 * FEATURES,)), layers.Dense(len(log_prior))])
    model.set_weights([np.vstack([slow_weights, fast_weights]), log_prior])
    model.trainable = False
    return model


def perceptron(inputs: int, hidden: list[int], outputs: int) -> keras.Model:
    dense = [layers.Dense(width, "leaky_relu") for width in hidden]
    return keras.Sequential([keras.Input((inputs,)), *dense, layers.Dense(outputs)])


def _sequence_features(steps: Tensor) -> Tensor:
    steps = ops.relu(_convolved(steps, WIDTH, 3))
    steps = _residual(steps, WIDTH, 3) if steps.shape[1] <= MOST_STEPS else steps
    while steps.shape[1] > MOST_STEPS:
        steps = _residual(steps, WIDTH, 5, stride=2)
    steps = _residual(steps, WIDTH * 3 // 2, 3)

    # A label may describe the whole window or what stands at its middle, so pool both ways.
    middle = np.exp(-np.square(np.linspace(-2.5, 2.5, steps.shape[1], dtype=np.float32)))[:, None]
    pools = ops.concatenate([ops.mean(steps, 1), ops.sum(steps * (middle / middle.sum()), 1)], -1)
    return layers.Dense(FEATURES)(layers.Dropout(0.15)(pools))


def _residual(steps: Tensor, width: int, span: int, stride: int = 1) -> Tensor:
    residue = _convolved(ops.relu(_convolved(steps, width, span, stride)), width, span)
    if stride > 1 or width != steps.shape[-1]:
        steps = layers.Conv1D(width, 1, stride, use_bias=False)(steps)
    return ops.relu(steps + residue)


def _convolved(steps: Tensor, width: int, span: int, stride: int = 1) -> Tensor:
    return _normalised(layers.Conv1D(width, span, stride, "same", use_bias=False)(steps))


def _normalised(values: Tensor) -> Tensor:
    return layers.BatchNormalization(momentum=0.9)(values)
