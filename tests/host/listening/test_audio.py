import asyncio
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from specinf_host.errors import UserError
from specinf_host.listening.audio import SampleCounter, SoundFile, hear_microphone

RUN = np.zeros((160, 1), np.float32)  # 20 ms at 8 kHz


def test_samples_are_counted_however_unevenly_they_arrive():
    counter = SampleCounter(8000)
    firsts = [counter.number(RUN, False, now).first for now in (5.02, 5.04, 7.5, 7.5, 7.51)]
    assert firsts == [0, 160, 320, 480, 640]


def test_an_overflow_is_a_gap_as_long_as_the_sound_lost():
    counter = SampleCounter(8000)
    counter.number(RUN, False, 5.02)
    counter.number(RUN, False, 5.9)  # held up, but not lost
    after = counter.number(RUN, True, 6.02)
    assert after.first == pytest.approx(8000, abs=1)
    assert counter.number(RUN, False, 6.04).first == after.first + 160


class StandIn:
    """sounddevice, with a card that gives only 48 kHz and stamps its sound an hour late."""

    PortAudioError = type("PortAudioError", (Exception,), {})

    def check_input_settings(self, channels, samplerate):
        raise self.PortAudioError("Invalid sample rate")

    def query_devices(self, kind):
        return {"default_samplerate": 48000.0}

    class InputStream:
        def __init__(self, samplerate, blocksize, channels, dtype, callback, finished_callback):
            def record():
                buffer = np.zeros((blocksize, channels), dtype)
                for turn in range(4):
                    buffer[:] = turn
                    stamps = SimpleNamespace(inputBufferAdcTime=3600.0 * turn)
                    callback(buffer, blocksize, stamps, SimpleNamespace(input_overflow=turn == 3))
                assert finished_callback() is None  # cffi refuses any other value

            self.thread = threading.Thread(target=record)

        def __enter__(self):
            self.thread.start()

        def __exit__(self, *exception):
            self.thread.join()


def test_a_microphone_is_timed_by_its_samples_and_its_loss_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", StandIn())
    runs = []
    with pytest.raises(UserError, match="microphone has stopped"):
        asyncio.run(hear_microphone(8000, runs.append))
    assert [(run.first, run.hz, run.values[0, 0]) for run in runs[:3]] == [
        (960 * turn, 48000, turn) for turn in range(3)
    ]
    assert runs[3].first > 2880


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_16"), ("a.wav", "FLOAT"), ("a.flac", "PCM_24")])
def test_a_file_plays_whole_and_no_faster_than_it_was_recorded(tmp_path, name, subtype):
    sound = np.random.default_rng(0).uniform(-1, 1, (2300, 2))
    soundfile.write(tmp_path / name, sound, 11025, subtype)

    async def play():
        clock = asyncio.get_running_loop().time
        start, runs = clock(), []
        await SoundFile(tmp_path / name).play(lambda run: runs.append((clock() - start, run)))
        return runs

    runs = asyncio.run(play())
    assert np.allclose(np.concatenate([run.values for _, run in runs]), sound, atol=1e-4)
    assert all(elapsed >= (run.first + len(run.values)) / run.hz - 0.002 for elapsed, run in runs)


def test_a_file_that_is_no_sound_is_refused(tmp_path):
    (tmp_path / "a.wav").write_text("hello")
    with pytest.raises(UserError, match="not a sound file"):
        SoundFile(tmp_path / "a.wav")
