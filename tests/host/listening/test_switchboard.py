import asyncio

from specinf_host.events import Notice
from specinf_host.listening.switchboard import Line
from specinf_host.outputs.clock import HostClock
from specinf_host.session import presence
from specinf_host.session.connection import Connection


def test_an_announced_sleep_is_no_news_until_the_node_oversleeps(monkeypatch):
    monkeypatch.setattr(presence, "WAKE_GRACE_S", 0)
    said = []

    async def scene():
        clock, connection = HostClock(), Connection("node")
        line = Line("node", connection, lambda item, now: said.append(item), clock)
        for asleep_s in (60, 0.5):
            line.opened(lambda data: None, None)
            connection._presence.spoke(clock.now())
            connection._presence.slept(clock.now(), asleep_s, prompt=True)
            line.closed("unplugged")
        await asyncio.sleep(0.6)
        connection._presence.spoke(clock.now())
        line.opened(lambda data: None, None)
        line.closed("unplugged")

    asyncio.run(scene())
    said = [(item.kind, item.text) for item in said if isinstance(item, Notice)]
    assert [kind for kind, _ in said] == ["opened", "gone", "opened", "gone"]
    assert [text for kind, text in said if kind == "gone"] == ["it has not woken", "unplugged"]
