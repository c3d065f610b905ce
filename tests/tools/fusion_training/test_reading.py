from fractions import Fraction

import av
import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_tools.datasets.labels import read_labels
from specinf_tools.datasets.layout import WindowLayout
from specinf_tools.datasets.reading import read_streams, read_training
from specinf_tools.datasets.streams import with_noise
from specinf_tools.datasets.videos import Framing
from support import two_streams


def test_held_out_windows_share_no_clip_with_training(tmp_path):
    training, held_out, layout = read_training(two_streams.save(tmp_path / "a.npz", 20), None, Framing())
    assert (len(training), len(held_out)) == (160, 40)
    assert not set(training.clip_numbers) & set(held_out.clip_numbers)
    assert (layout.frames, layout.shape, layout.fast_samples) == (8, (16, 16, 1), 1280)


def test_one_long_clip_is_held_out_in_stretches(tmp_path):
    path = tmp_path / "one.npz"
    np.savez(path, **two_streams.made_up(10) | {"clips": [[0, 32]]})
    training, held_out, _ = read_training(path, None, Framing())
    assert (len(training), len(held_out)) == (80, 20)
    assert np.sum(np.diff(held_out.middles_s) > 0.33) <= 1


def test_validation_labels_are_matched_by_name(tmp_path):
    arrays = two_streams.made_up(2)
    two_streams.save(tmp_path / "train.npz", 2)
    two_streams.save(tmp_path / "val.npz", 2, classes=two_streams.CLASSES[::-1], labels=2 - arrays["labels"])
    _, held_out, _ = read_training(tmp_path, None, Framing())
    assert held_out.labels.tolist() == arrays["labels"].tolist()


@pytest.mark.parametrize(
    ("name", "spoil", "complaint"),
    [
        ("fast", lambda fast: None, "has no `fast`"),
        ("fast", lambda fast: fast.T, "samples by channels"),
        ("fast", lambda fast: fast * np.nan, "finite"),
        ("slow", lambda slow: slow / 255, "uint8"),
        ("slow", lambda slow: slow[:, :12], "multiple of 8"),
        ("slow_hz", lambda hz: 0, "positive"),
        ("windows", lambda windows: windows * 25, "in seconds"),
        ("windows", lambda windows: windows[:, ::-1], "later end"),
        ("labels", lambda labels: labels + 1, "from 0"),
        ("labels", lambda labels: labels * 0, "one class"),
        ("labels", lambda labels: labels[1:], "for each window"),
        ("classes", lambda classes: np.array(classes, object), "plain arrays"),
    ],
)
def test_spoilt_arrays_are_refused_by_name(tmp_path, name, spoil, complaint):
    path = two_streams.save(tmp_path / "a.npz", 2, **{name: spoil(two_streams.made_up(2)[name])})
    with pytest.raises(UserError, match=complaint):
        read_training(path, None, Framing())


def test_noise_has_the_ratio_asked_for_in_every_window():
    rng = np.random.default_rng(0)
    windows = (rng.normal(size=(3, 20_000, 1)) * [[[0.01]], [[1]], [[50]]]).astype(np.float32)
    noise = with_noise(windows, -10, rng) - windows
    assert noise.var(axis=1) / windows.var(axis=1) == pytest.approx(10, rel=0.05)
    assert np.array_equal(with_noise(windows, np.inf, rng), windows)


def test_samples_are_packed_a_block_to_a_channel():
    layout = WindowLayout(2, (8, 24, 1), 50, 128, 3, 50, sample_unit=0.1)
    samples = np.zeros((1, 128, 3), np.float32)
    samples[0, 64 + 8 * 2 + 5, 1] = 0.1 * np.sinh(1)
    frames = layout.packed(samples)
    assert np.argwhere(frames != 128).tolist() == [[0, 1, 2, 8 + 5, 0]]
    assert frames.max() == 148


def film(path, frame_hz=25, sound_from_s=0.0, turned=0):
    """Two seconds, dark and silent but for a flash on the left and a tone from 1.0 to 1.2 s."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", frame_hz, width=96, height=48)
        video.set_display_rotation(turned)
        audio = container.add_stream("pcm_s16le", 16_000, layout="mono")
        for number in range(2 * frame_hz):
            pixels = np.zeros((48, 96, 3), np.uint8)
            pixels[:, :48] = 250 * (1 <= number / frame_hz < 1.2)
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels)))
        times_s = np.arange(round(sound_from_s * 16_000), 32_000) / 16_000
        tone = 20_000 * np.sin(2 * np.pi * 500 * times_s) * (np.abs(times_s - 1.1) < 0.1)
        sound = av.AudioFrame.from_ndarray(tone[None].astype(np.int16), layout="mono")
        sound.sample_rate, sound.time_base, sound.pts = (
            16_000,
            Fraction(1, 16_000),
            round(times_s[0] * 16_000),
        )
        container.mux(audio.encode(sound) + audio.encode() + video.encode())


def test_videos_of_other_rates_and_late_sound_stay_in_step(tmp_path):
    film(tmp_path / "a.mkv")
    film(tmp_path / "b.mkv", frame_hz=60, sound_from_s=0.3)
    (tmp_path / "labels.csv").write_text("file,start,end,label\nb.mkv,1,1.2,flash\na.mkv,0,0.2,dark\n")
    streams = read_streams(tmp_path, Framing((16, 16), grey=True, crop=(0, 0, 48, 48)))
    assert streams.windows.tolist() == [[0, 0.2], [3, 3.2]]
    assert [streams.classes[label] for label in streams.labels] == ["dark", "flash"]
    assert np.flatnonzero(streams.slow.values.min(axis=(1, 2, 3)) > 200).tolist() == [
        *range(25, 30),
        *range(75, 80),
    ]
    loud_s = np.flatnonzero(np.abs(streams.fast.values) > 0.3) / streams.fast.hz
    assert [loud_s[0], loud_s[loud_s > 2][0], loud_s[-1]] == pytest.approx([1, 3, 3.2], abs=0.005)


def test_a_video_is_turned_as_a_player_would_show_it(tmp_path):
    film(tmp_path / "a.mov", turned=90)  # anticlockwise, which takes the left to the bottom
    (tmp_path / "a.txt").write_text("1.0\t1.2\tflash\n")
    flash = read_streams(tmp_path, Framing((8, 8), grey=True)).slow.values[27, :, :, 0]
    assert flash[:3].max() < 20 and flash[5:].min() > 200


def test_a_long_window_takes_fewer_frames_a_second(tmp_path):
    film(tmp_path / "a.mkv")
    (tmp_path / "a.txt").write_text("0.0\t2.0\tall\n")
    assert WindowLayout.of(read_streams(tmp_path)).frames in range(12, 17)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "file,start,end,label\na.mp4,0.5,61.25,Red fox\n"),
        ("labels.csv", "Label;Video;Start (s);End (s)\r\nRed  fox;A.MP4;0,5;61,25\r\n;;;\r\n"),
        ("labels.tsv", "clip\tstart_ms\tend_ms\tclass\na\t500\t61250\tRed fox\n"),
        ("labels.csv", "file,from,to,word\n.\\a.mp4,0:00.5,0:01:01.25,Red fox\n"),
        ("labels.csv", "a.mp4,0.5,61.25,Red fox\n"),
        ("a.txt", "0.5\t61.25\tRed fox\n"),
        ("a.align", '0 12500 sil\n12500 1531250 "Red fox"\n'),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, text):
    (tmp_path / "a.mp4").touch()
    (tmp_path / name).write_text(text)
    for path in (tmp_path, tmp_path / name):
        assert read_labels(path) == [(tmp_path / "a.mp4", 0.5, pytest.approx(61.25), "Red fox")]


def test_a_label_takes_its_commonest_spelling(tmp_path):
    (tmp_path / "a.mp4").touch()
    spellings = "CAFÉ", "cafe\u0301", "café.", "café", "café"
    rows = "".join(f"{at}\t{at + 1}\t{label}\n" for at, label in enumerate(spellings))
    (tmp_path / "a.txt").write_text(rows, encoding="utf-8")
    assert [span.label for span in read_labels(tmp_path)] == ["café"] * 5


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("file,start,label\na.mkv,0,x", "no column 'end'"),
        ("file,start,end,label\nb.mkv,0,1,x", "line 2: 'b.mkv' .* is no file"),
        ("file,start,end,label\na.mkv,1,0.5,x", "line 2: .* is not after"),
        ("file,start,end,label\na.mkv,0,1,x\na.mkv,0,1,", "line 3: .* is empty"),
        ("file,start frame,end frame,label\na.mkv,0,1,x", "give seconds"),
        ("file,start,end,label\na.mkv,500,900,x", "lasts 2.00 s"),
        ("file,start,end,label\nlabels.csv,0,1,x", "cannot be decoded"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(tmp_path, rows, complaint):
    film(tmp_path / "a.mkv")
    (tmp_path / "labels.csv").write_text(rows)
    with pytest.raises(UserError, match=complaint):
        read_streams(tmp_path)


def test_real_videos_with_their_word_times(reference_data):
    if not (reference_data / "video").is_dir():
        pytest.skip("SPECINF_DATA holds no video folder")
    streams = read_streams(reference_data / "video")
    assert streams.slow.values.shape == (225, 32, 32, 3)
    assert " ".join(streams.classes[label] for label in streams.labels[:6]) == "bin blue at l seven soon"
    assert streams.windows[0].tolist() == pytest.approx([0.61, 0.84])
