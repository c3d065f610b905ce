"""Made-up streams that belong together: a patch brightens as a tone swells, and each class has its own."""

import numpy as np

CLASSES = ["low", "middle", "high"]
FRAME_HZ, SOUND_HZ = 25, 4000
CLIP_FRAMES, WINDOW_FRAMES, SIDE = 80, 8, 16


def made_up(clips, seed=0):
    """The arrays of a two-stream .npz file."""
    rng = np.random.default_rng(seed)
    count = clips * CLIP_FRAMES
    labels = rng.integers(len(CLASSES), size=count // WINDOW_FRAMES)
    swell = np.convolve(rng.random(count + 1) ** 2, [0.5, 0.5], "valid")
    frames = rng.normal(90, 1, (count, SIDE, SIDE, 1))
    for frame, label, strength in zip(frames, labels.repeat(WINDOW_FRAMES), swell, strict=True):
        frame[5 * label : 5 * label + 5, 4:12] += 20 + 120 * strength
    times_s = np.arange(count * SOUND_HZ // FRAME_HZ) / SOUND_HZ
    pitch_hz = 300 * (1 + labels.repeat(len(times_s) // len(labels)))
    loudness = np.interp(times_s, (np.arange(count) + 0.5) / FRAME_HZ, swell)
    sound = loudness * np.sin(2 * np.pi * pitch_hz * times_s) + rng.normal(0, 0.01, len(times_s))
    return {
        "slow": frames.astype(np.uint8),
        "slow_hz": FRAME_HZ,
        "fast": sound[:, None].astype(np.float32),
        "fast_hz": SOUND_HZ,
        "clips": _spans(count, CLIP_FRAMES),
        "windows": _spans(count, WINDOW_FRAMES),
        "labels": labels,
        "classes": CLASSES,
    }


def save(path, clips, seed=0, **changes):
    arrays = {name: value for name, value in (made_up(clips, seed) | changes).items() if value is not None}
    np.savez(path, **arrays)
    return path


def _spans(count, length):
    firsts = np.arange(0, count, length)
    return np.stack([firsts, firsts + length], axis=1) / FRAME_HZ
