"""What a listener puts on an MQTT broker. docs/mqtt.md lists the topics."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager

from specinf_host.errors import UserError
from specinf_host.events import Notice
from specinf_host.links.broker import Broker, BrokerAddress, host_id
from specinf_host.outputs.mqtt.outbox import MOST_IN_MEMORY, MqttOutbox
from specinf_host.outputs.mqtt.publisher import Publisher
from specinf_host.outputs.mqtt.states import States
from specinf_host.outputs.records import Recorder


@asynccontextmanager
async def publishing(
    url: str,
    ports: Sequence[str],
    recorder: Recorder | None,
    only: Collection[str],
    tell: Callable[[Notice], None],
) -> AsyncIterator[tuple[Publisher, States]]:
    """The publisher is to hear what is reported just before the recorder does, and the states everything."""
    address = BrokerAddress.parse(url)
    broker = Broker(address, host_id("listen", *ports))

    def say(text: str, **details: int) -> None:
        tell(Notice(str(address), "broker", text, {"connected": broker.is_connected, **details}))

    def changed(connected: bool) -> None:
        say("back" if connected else "gone; events wait for it")
        outbox.send()

    outbox = MqttOutbox(
        broker, recorder, lambda: say(f"{MOST_IN_MEMORY:,} events wait, so later ones are lost")
    )
    publisher = Publisher(outbox, address.prefix)
    broker.on_change = changed
    async with broker.connected():
        asyncio.get_running_loop().call_soon(outbox.send)
        try:
            yield publisher, States(broker, publisher.id_of, only)
        finally:
            await outbox.close()
        unsent = outbox.waiting + outbox.dropped
        if unsent and recorder:
            say(f"{unsent} events are unsent: the record keeps them for the next --mqtt", unsent=unsent)
    if unsent and not recorder:
        raise UserError(f"{unsent} events never reached the broker at {address}: --record would keep them")
