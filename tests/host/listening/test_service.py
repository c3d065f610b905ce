import asyncio
from contextlib import suppress

from specinf_host.listening import service


def test_a_task_that_swallows_its_cancellation_still_ends(monkeypatch):
    monkeypatch.setattr(service, "CLEAN_UP_S", 0.01)

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        await asyncio.sleep(60)

    async def start_and_end():
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(0)
        await service.end_tasks([task])
        return task

    assert asyncio.run(start_and_end()).cancelled()
