"""Sound from a microphone or a file, timed by counting samples: a sound card's stamps can be seconds off."""

import asyncio
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from specinf_host.errors import UserError
from specinf_host.messages import Booted, Message, Samples
from specinf_host.outputs.clock import HostClock

RUN_S = 0.02
MAX_DRIFT = 1e-3  # between a sound card's clock and the host's

Feed = Callable[[Samples], None]


class SampleCounter:
    """Numbers a stream's samples. The host's clock is consulted only to size the gap left by an overflow."""

    def __init__(self, hz: float) -> None:
        self._hz = hz
        self._count = 0
        self._origin_s = math.inf  # the host's time at sample 0, judged by the promptest arrival

    def skip(self, count: int) -> None:
        self._count += count

    def number(self, values: np.ndarray, overflowed: bool, now: float) -> Samples:
        if overflowed and self._count:
            self._count = max(self._count + 1, round((now - self._origin_s) * self._hz) - len(values))
        samples = Samples(self._count, self._hz, values)
        self._count += len(values)
        drifted_s = self._origin_s + MAX_DRIFT * len(values) / self._hz
        self._origin_s = min(drifted_s, now - self._count / self._hz)
        return samples


class NodeSound:
    """Passes on a fast-stream node's samples. Its count restarts at a reboot; ours goes on, after a gap."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._counter: SampleCounter | None = None
        self._expected: int | None = None  # by the node's count

    def take(self, message: Message, now: float) -> None:
        if isinstance(message, Booted):
            self._expected = None
        elif isinstance(message, Samples):
            self._counter = self._counter or SampleCounter(message.hz)
            if self._expected is not None:
                self._counter.skip(message.first - self._expected)
            self._feed(self._counter.number(message.values, self._expected is None, now))
            self._expected = message.first + len(message.values)


async def hear_microphone(hz: float, feed: Feed) -> None:
    """Feed the default microphone's sound until cancelled, at `hz` if it can give that."""
    try:
        import sounddevice
    except OSError:
        raise UserError("a microphone needs PortAudio: install it (libportaudio2 on Debian)") from None
    loop = asyncio.get_running_loop()
    stopped = asyncio.Event()

    def heard(values: np.ndarray, count: int, stamps: Any, status: Any) -> None:
        loop.call_soon_threadsafe(feed, counter.number(values.copy(), status.input_overflow, loop.time()))

    def finished() -> None:
        loop.call_soon_threadsafe(stopped.set)

    try:
        try:
            sounddevice.check_input_settings(channels=1, samplerate=hz)
        except sounddevice.PortAudioError:
            hz = sounddevice.query_devices(kind="input")["default_samplerate"]
        counter = SampleCounter(hz)
        with sounddevice.InputStream(
            samplerate=hz,
            blocksize=round(RUN_S * hz),
            channels=1,
            dtype="float32",
            callback=heard,
            finished_callback=finished,
        ):
            await stopped.wait()
    except sounddevice.PortAudioError as error:
        raise UserError(f"no microphone works ({error}): plug one in, or give --audio a file") from None
    raise UserError("the microphone has stopped: plug it in again")


class SoundFile:
    def __init__(self, path: Path) -> None:
        import soundfile

        try:
            self.channels: int = soundfile.info(path).channels
        except soundfile.SoundFileError:
            raise UserError(f"{path} is not a sound file: give WAV, FLAC, Ogg or MP3") from None
        self._path = path

    async def play(self, feed: Feed) -> None:
        """Feed the sound as a microphone would: each run when its last sample is due."""
        clock = HostClock()
        for run in self._runs():
            await asyncio.sleep((run.first + len(run.values)) / run.hz - clock.now())
            feed(run)

    def _runs(self) -> Iterator[Samples]:
        import soundfile

        try:
            with soundfile.SoundFile(self._path) as file:
                first, count = 0, math.ceil(RUN_S * file.samplerate)
                while len(values := file.read(count, "float32", always_2d=True)):
                    yield Samples(first, file.samplerate, values)
                    first += len(values)
        except soundfile.SoundFileError as error:
            raise UserError(f"{self._path} is damaged ({error}): save it again") from None
