"""A job that runs on an event loop until it is stopped or something in it fails."""

import asyncio
import signal
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any

CLEAN_UP_S = 3


async def end_tasks(tasks: Iterable[asyncio.Task[None]]) -> None:
    """Cancel until they end: a library can swallow a cancellation, or wait on a radio that has gone."""
    running = set(tasks)
    while running:
        for task in running:
            task.cancel()
        _, running = await asyncio.wait(running, timeout=CLEAN_UP_S)


class Service:
    """A subclass writes `_serve`, which starts its tasks, awaits `_until_stopped` and ends them."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop_asked = False
        self._stopping = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None

    def run(self) -> None:
        """Serve on this thread. The first failure of any task or callback is raised here."""
        with asyncio.Runner() as runner:
            self._loop = runner.get_loop()
            self._loop.set_exception_handler(lambda _, context: self._fail(context.get("exception")))
            runner.run(self._serve())
        if self._failure:
            raise self._failure

    def run_until_signalled(self) -> None:
        """The same, on the main thread: Ctrl-C or SIGTERM asks for a clean stop, and a second one insists."""

        def ask_to_stop(number: int, frame: object) -> None:
            signal.signal(number, signal.SIG_DFL)
            self.stop()

        before = {number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            self.run()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def stop(self) -> None:
        """Safe from any thread, and at any time."""
        self._stop_asked = True
        if self._loop:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._stopping.set)

    async def _serve(self) -> None:
        raise NotImplementedError

    def _start(self, job: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(job)
        task.add_done_callback(lambda _: self._fail(None if task.cancelled() else task.exception()))
        self._tasks.append(task)

    async def _until_stopped(self) -> None:
        if not self._stop_asked:
            with suppress(asyncio.CancelledError):  # how Ctrl-C arrives when no handler of ours is set
                await self._stopping.wait()

    async def _end_tasks(self) -> None:
        await end_tasks(self._tasks)

    def _fail(self, failure: BaseException | None) -> None:
        if failure:
            self._failure = self._failure or failure
            self._stopping.set()
