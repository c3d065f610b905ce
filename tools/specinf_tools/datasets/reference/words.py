"""Spoken words, from the videos of GRID's first speaker and their word times."""

import numpy as np

from specinf_host.errors import UserError
from specinf_tools.datasets.labels import GRID_SILENCES, GRID_TICKS_A_SECOND
from specinf_tools.datasets.reference.downloads import Download, Downloads
from specinf_tools.datasets.reference.recordings import (
    Clip,
    Splits,
    companded,
    decode,
    joined_videos,
    selection,
    shrunk,
)
from specinf_tools.datasets.videos import SOUND_HZ

# GRID's grammar: a command, a colour, a preposition, a letter other than w, a digit and an adverb.
CLASSES = sorted(
    {
        *("bin", "lay", "place", "set"),
        *("blue", "green", "red", "white"),
        *("at", "by", "in", "with"),
        *"abcdefghijklmnopqrstuvxyz",
        *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"),
        *("again", "now", "please", "soon"),
    }
)
PICTURE = (288, 360)  # the height and width in which the mouths were located
MOUTH_SIDE = 56
FRAME_HZ = 25
FRAME_BITS = 6
SENTENCE_FRAMES = 75
WINDOW_FRAMES = 12


def build(downloads: Downloads) -> Splits:
    splits: dict[str, list[tuple[Download, Download, int, int]]] = {}
    for row in selection("words.csv"):
        video, times = (downloads.one(row["sentence"] + suffix) for suffix in (".mpg", ".align"))
        splits.setdefault(row["split"], []).append((video, times, int(row["left"]), int(row["top"])))
    for split, sentences in splits.items():
        clips = [_mouth_and_sound(video, left, top) for video, _, left, top in sentences]
        words = [_words(times) for _, times, _, _ in sentences]
        yield split, joined_videos(clips, words, WINDOW_FRAMES, FRAME_HZ) | {"classes": CLASSES}


def _mouth_and_sound(video: Download, left: int, top: int) -> Clip:
    frames, sound = decode(video, "gray", "s16", SENTENCE_FRAMES)
    if frames.shape[1:3] != PICTURE:
        raise UserError(f"{video.path} is not 360x288: download GRID's videos of normal quality")
    mouths = shrunk(frames[:, top : top + MOUTH_SIDE, left : left + MOUTH_SIDE], FRAME_BITS)
    held = np.arange(SENTENCE_FRAMES).clip(max=len(mouths) - 1)
    return Clip(mouths[held], companded(sound, SENTENCE_FRAMES * SOUND_HZ // FRAME_HZ))


def _words(times: Download) -> list[tuple[int, int]]:
    """Each word's class, after the first frame of the window that is centred on it."""
    words = []
    with times.blamed(ValueError):
        for *ticks, word in map(str.split, times.read().decode("utf-8-sig").strip().splitlines()):
            if word not in GRID_SILENCES:
                # Many middles fall halfway between frames. Single precision settles those as published.
                span_s = (np.array(ticks, int) / GRID_TICKS_A_SECOND).astype(np.float32)
                first = round(span_s.mean() * FRAME_HZ) - WINDOW_FRAMES // 2
                words.append((min(max(first, 0), SENTENCE_FRAMES - WINDOW_FRAMES), CLASSES.index(word)))
        if not words:
            raise ValueError("it has no words")
    return words
