from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from specinf_host.errors import UserError
from specinf_host.inputs.footage import Footage, to_view


def save_counting_video(path, times_s, rate, pixel_aspect=1):
    """Each frame's white bar is as many pixels wide as the frame's number."""
    with av.open(path, "w") as video:
        stream = video.add_stream("libx264", rate, width=160, height=120)
        stream.codec_context.time_base = Fraction(1, 30000)
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for number, time_s in enumerate(times_s):
            picture = np.zeros((120, 160, 3), np.uint8)
            picture[:, :number] = 255
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts, frame.time_base = round(time_s * 30000), Fraction(1, 30000)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    return path


def numbers(footage):
    return [int((capture.view[60] >> 11 > 15).sum()) for capture in footage]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(
    ("rate", "count", "period_s", "expected"),
    [
        (30, 90, 0.5, [0, 15, 30, 45, 60, 75]),
        (Fraction(30000, 1001), 61, 0.5, [0, 15, 30, 45, 60]),
        (25, 50, 0.3, [0, 7, 15, 22, 30, 37, 45]),
        (2, 4, 0.5, [0, 1, 2, 3]),
        (1, 3, 0.5, [0, 0, 1, 1, 2, 2]),
    ],
)
def test_a_video_gives_the_frame_on_show_at_each_period(tmp_path, suffix, rate, count, period_s, expected):
    path = save_counting_video(tmp_path / f"clip{suffix}", [n / rate for n in range(count)], rate)
    assert numbers(Footage(path, period_s)) == expected


def test_a_video_that_pauses_holds_its_last_frame(tmp_path):
    path = save_counting_video(tmp_path / "clip.mp4", [5, 5.1, 5.2, 7, 7.1, 7.2, 7.5], 10)
    assert numbers(Footage(path)) == [0, 2, 2, 2, 3, 6]


@pytest.mark.parametrize("size", [(1920, 480), (300, 900), (40, 30)])
def test_nothing_is_cropped_away(size):
    picture = Image.new("RGB", size, "red")
    picture.paste("blue", (size[0] // 10, size[1] // 10, size[0] * 9 // 10, size[1] * 9 // 10))
    view = to_view(picture)
    assert view.shape == (120, 160)
    assert {*view[[0, -1]].ravel(), *view[:, [0, -1]].ravel()} == {0xF800} and view[60, 80] == 0x001F


def test_a_folders_images_come_in_natural_order_whatever_their_sizes(tmp_path):
    for number, mode, size in ((10, "RGB", (64, 48)), (9, "L", (1000, 200)), (100, "RGBA", (30, 50))):
        Image.new("L", size, 2 * number).convert(mode).save(tmp_path / f"frame{number}.png")
    (tmp_path / "notes.txt").write_text("by the gate")
    footage = Footage(tmp_path, 2)
    assert [(capture.time_s, capture.picture.getpixel((0, 0))[0]) for capture in footage] == [
        (0, 18),
        (2, 20),
        (4, 200),
    ]
    assert footage.skipped == [tmp_path / "notes.txt"]


def test_a_cards_folders_come_in_turn_if_each_numbers_its_images_afresh(tmp_path):
    for number, name in enumerate(["100MEDIA/1.png", "100MEDIA/2.png", "101MEDIA/1.png"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (8, 8), number).save(tmp_path / name)
    assert [capture.picture.getpixel((0, 0))[0] for capture in Footage(tmp_path)] == [0, 1, 2]


def test_a_recorders_wide_pixels_are_made_square(tmp_path):
    path = save_counting_video(tmp_path / "clip.mp4", [0], 10, pixel_aspect=2)
    assert next(iter(Footage(path))).picture.size == (320, 120)


def test_dated_photographs_keep_their_gaps(tmp_path):
    for name, taken in (("b", "06:00:00"), ("c", "06:00:00"), ("a", "07:00:00")):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2026:05:01 {taken}"
        Image.new("RGB", (64, 48)).save(tmp_path / f"{name}.jpg", exif=exif)
    assert [capture.time_s for capture in Footage(tmp_path)] == [0, 0.5, 3600.5]


def test_what_is_no_footage_is_refused_by_name(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"no video")
    (tmp_path / "empty").mkdir()
    for name, complaint in (("clip.mp4", "damaged"), ("empty", "no readable"), ("gone", "does not exist")):
        with pytest.raises(UserError, match=f"{name}.*{complaint}"):
            list(Footage(tmp_path / name))
