"""Nodes behind gateways, whose bytes come through an MQTT broker. A gateway is the other end."""

import asyncio
import json
import re
import zlib
from collections.abc import Callable, Mapping
from functools import partial

from specinf_host.errors import UserError
from specinf_host.inputs.names import safe_name
from specinf_host.links import Hub
from specinf_host.links.broker import ONLINE, Broker, BrokerAddress

MAX_NODES = 10_000


async def serve(address: str, hub: Hub) -> None:
    broker = Broker(BrokerAddress.parse(address, ["nodes", "share"]))
    _Remotes(broker, hub, _chooser(broker.address.options))
    async with broker.connected():
        await asyncio.Event().wait()


class _Remotes:
    """Keeps a link open to each chosen node for as long as its gateway is alive and has it in reach."""

    def __init__(self, broker: Broker, hub: Hub, chosen: Callable[[str], bool]) -> None:
        self._broker = broker
        self._hub = hub
        self._chosen = chosen
        self._offers: dict[str, tuple[str, str]] = {}  # a link's topic: its node and its gateway
        self._gateways: set[str] = set()
        self._open: dict[str, str] = {}  # a link's topic: its node
        broker.on_change = self._broker_changed
        broker.subscribe(f"{broker.address.prefix}/host/+/status", self._gateway_changed)
        broker.subscribe(f"{broker.address.prefix}/link/+/status", self._link_changed)

    def _broker_changed(self, connected: bool) -> None:
        if not connected:
            self._gateways.clear()
            self._offers.clear()
            for link in list(self._open):
                self._settle(link, "the broker has gone")

    def _gateway_changed(self, topic: str, status: bytes) -> None:
        (self._gateways.add if status == ONLINE.encode() else self._gateways.discard)(topic)
        for link in self._offers:
            self._settle(link, "its gateway has gone")

    def _link_changed(self, topic: str, status: bytes) -> None:
        link = topic.removesuffix("/status")
        self._offers.pop(link, None)
        try:
            offer = json.loads(status)
            node, gateway = str(offer["node"]), str(offer["gateway"])
            if link.endswith(f"/{safe_name(node)}") and self._chosen(node) and len(self._offers) < MAX_NODES:
                self._offers[link] = node, gateway
        except (ValueError, KeyError, TypeError):
            pass  # withdrawn, or not a gateway's
        if link in self._open and link in self._offers:
            self._announce(link)  # a node on BLE has connected again
        self._settle(link, "its gateway has lost it")

    def _settle(self, link: str, why: str) -> None:
        node, gateway = self._offers.get(link, ("", ""))
        if gateway in self._gateways and link not in self._open:
            self._open[link] = node
            self._broker.subscribe(f"{link}/up", partial(self._received, link))
            self._broker.subscribe(f"{link}/air", partial(self._overheard, link))
            self._announce(link)
        elif gateway not in self._gateways and link in self._open:
            self._hub.closed(self._open.pop(link), why)

    def _announce(self, link: str) -> None:
        self._hub.opened(self._open[link], partial(self._broker.forward, f"{link}/down"))

    def _overheard(self, link: str, topic: str, data: bytes) -> None:
        if link in self._open and self._hub.overheard(self._open[link], data):
            self._broker.forward(f"{link}/connect", data[:1])

    def _received(self, link: str, topic: str, data: bytes) -> None:
        if link in self._open:
            self._hub.received(self._open[link], data)


def _chooser(options: Mapping[str, str]) -> Callable[[str], bool]:
    """Which nodes this host fuses: those named, or those whose names hash to its share."""
    share = re.fullmatch(r"(\d+)/(\d+)", options.get("share", "1/1"))
    if not (share and 1 <= int(share[1]) <= int(share[2])):
        raise UserError("a share is K/N, with K from 1 to N: for the first of three hosts, give ?share=1/3")
    names = options["nodes"].split(",") if "nodes" in options else None
    mine, hosts = int(share[1]) - 1, int(share[2])
    return lambda node: (
        (names is None or node in names) and zlib.crc32(safe_name(node).encode()) % hosts == mine
    )
