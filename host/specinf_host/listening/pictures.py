"""Decodes visits' pictures in the pauses between packets, so that no node waits for one."""

import asyncio
from collections.abc import Callable

from specinf_host.events import Photo
from specinf_host.observer import Observer, Observers
from specinf_host.outputs.clock import HostClock

MOST_WAITING = 1000  # beyond this the host cannot keep up, and the nodes do have to wait


class PictureQueue(Observers):
    """Passes everything on at once, but a photo only when it is decoded. `keep` makes it safe until then."""

    def __init__(self, observer: Observer, clock: HostClock, keep: Callable[[Photo], None]) -> None:
        super().__init__(observer)
        self._clock = clock
        self._keep = keep
        self._waiting: dict[str, Photo] = {}  # by visit, so a better picture takes the place of the last
        self._has_work = asyncio.Event()

    def photo(self, photo: Photo, now: float) -> None:
        self._keep(photo)
        self._waiting[photo.visit] = photo
        self._has_work.set()
        if len(self._waiting) > MOST_WAITING:
            self._pass_first()

    async def keep_decoding(self) -> None:
        while await self._has_work.wait():
            if not self._waiting:
                self._has_work.clear()
            elif (decoding := next(iter(self._waiting.values())).decoding).is_done:
                self._pass_first()
            else:
                decoding.step()
            await asyncio.sleep(0)

    def finish(self) -> None:
        while self._waiting:
            self._pass_first()

    def _pass_first(self) -> None:
        super().photo(self._waiting.pop(next(iter(self._waiting))), self._clock.now())
