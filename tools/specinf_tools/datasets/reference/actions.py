"""Actions, from the first seven classes of UCF101 that have sound."""

from specinf_tools.datasets.reference.downloads import Download, Downloads, Missing
from specinf_tools.datasets.reference.recordings import Clip, Splits, companded, decode, joined_videos, shrunk
from specinf_tools.datasets.videos import SOUND_HZ

CLASSES = [
    *("ApplyEyeMakeup", "ApplyLipstick", "Archery", "BabyCrawling"),
    *("BalanceBeam", "BandMarching", "BasketballDunk"),
]
# A group's clips are cut from one video, so no group is in two splits. Each range takes every class in turn.
GROUPS = {"train": [range(10, 26)], "val": [range(7, 10)], "test": [range(1, 4), range(4, 7)]}
# The reference data has only so many clips of these groups.
SHORT_GROUPS = {
    ("ApplyLipstick", 17): 0,
    ("Archery", 3): 2,
    ("BabyCrawling", 6): 0,
    ("BasketballDunk", 15): 3,
}
VIDEO_HZ = 25
FRAME_HZ = 5
FRAME_BITS = 5
MOST_FRAMES = 20
WINDOW_FRAMES = 10


def build(downloads: Downloads) -> Splits:
    splits = {
        split: [
            (label, video)
            for groups in ranges
            for label, name in enumerate(CLASSES)
            for group in groups
            for video in _videos(downloads, name, group)
        ]
        for split, ranges in GROUPS.items()
    }
    for split, videos in splits.items():
        clips = [_clip(video) for _, video in videos]
        windows = [
            [(number * WINDOW_FRAMES, label) for number in range(len(clip.slow) // WINDOW_FRAMES)]
            for clip, (label, _) in zip(clips, videos, strict=True)
        ]
        yield split, joined_videos(clips, windows, WINDOW_FRAMES, FRAME_HZ) | {"classes": CLASSES}


def _videos(downloads: Downloads, name: str, group: int) -> list[Download]:
    pattern = f"v_{name}_g{group:02}_c*.avi"
    names = downloads.names(pattern)
    if not names:
        raise Missing(pattern)
    return [downloads.one(each) for each in names[: SHORT_GROUPS.get((name, group))]]


def _clip(video: Download) -> Clip:
    frames, sound = decode(video, "rgb24", "flt", MOST_FRAMES, every=VIDEO_HZ // FRAME_HZ)
    frames = frames[: len(sound) * FRAME_HZ // SOUND_HZ]  # the sound ends a little before the pictures
    return Clip(shrunk(frames, FRAME_BITS), companded(sound, len(frames) * SOUND_HZ // FRAME_HZ))
