"""A gateway passes its nodes' bytes to and from an MQTT broker. It holds no model and no key."""

import json
import socket
import time
from collections.abc import Callable, Sequence

from specinf_host import links
from specinf_host.errors import UserError
from specinf_host.events import Notice
from specinf_host.inputs.names import safe_name
from specinf_host.links.broker import Broker, BrokerAddress, host_id
from specinf_host.listening.ports import Port, parse_ports
from specinf_host.listening.service import Service
from specinf_host.observer import Observer


class Gateway(Service):
    def __init__(self, ports: Sequence[str], url: str, observer: Observer) -> None:
        self._ports = parse_ports(ports)
        for port in self._ports:
            if port.is_broker:
                raise UserError(
                    "a gateway's ports are serial devices or ble://NAME: the broker goes in --mqtt"
                )
            if port.name and links.scheme_of(port.address):
                raise UserError(
                    f"a host finds the key of {port.address} by that name: leave {port.name}= out"
                )
        self._address = BrokerAddress.parse(url)
        self._observer = observer
        super().__init__()

    async def _serve(self) -> None:
        broker = Broker(self._address, host_id("forward", *(port.node for port in self._ports)))
        broker.on_change = lambda up: self._say(
            Notice(str(self._address), "broker", "back" if up else "gone")
        )
        async with broker.connected():
            for port in self._ports:
                self._start(links.serve(port.address, _Relay(port, broker, self._say)))
            await self._until_stopped()
            await self._end_tasks()

    def _say(self, notice: Notice) -> None:
        self._observer.event(notice, time.time())


class _Relay:
    """The hub of one port."""

    def __init__(self, port: Port, broker: Broker, say: Callable[[Notice], None]) -> None:
        self._port = port
        self._broker = broker
        self._say = say
        self._topic = ""
        self._openings = 0
        self._wanted_hint = b""  # the first byte of the broadcasts whose sender a listener wants to reach

    def opened(self, node: str, write: links.Write, device: str | None = None) -> None:
        # Every gateway has its /dev/ttyACM0, so that alone will not do for a name.
        unique = node if links.scheme_of(node) else device or f"{node}@{socket.gethostname()}"
        name = self._port.name or unique
        self._topic = f"{self._broker.address.prefix}/link/{safe_name(name)}"
        self._broker.subscribe(f"{self._topic}/down", lambda _, data: write(data))
        self._broker.subscribe(f"{self._topic}/connect", self._want)
        self._wanted_hint = b""
        self._openings += 1  # so that each connection to a node on BLE is news to the listener
        offer = {"node": name, "gateway": self._broker.status_topic, "opening": self._openings}
        self._broker.retain(f"{self._topic}/status", json.dumps(offer))
        self._say(Notice(self._port.node, "opened", f"forwarding as {name}"))

    def received(self, node: str, data: bytes) -> None:
        self._broker.forward(f"{self._topic}/up", data)

    def overheard(self, node: str, data: bytes) -> bool:
        """A gateway has no keys, so it passes every broadcast on, and the listener says when to connect."""
        if not self._topic:  # the node may not call for a long time
            self.opened(node, lambda data: None)
        self._broker.forward(f"{self._topic}/air", data)
        is_wanted = data[:1] == self._wanted_hint
        if is_wanted:
            self._wanted_hint = b""
        return is_wanted

    def _want(self, topic: str, hint: bytes) -> None:
        """A node can be reached only while it broadcasts, so this is for its next time."""
        self._wanted_hint = hint

    def closed(self, node: str, why: str) -> None:
        if self._topic:
            self._broker.retain(f"{self._topic}/status", "")
        self._say(Notice(self._port.node, "gone", why))
