"""A Nicla's bundle on real MicroPython, against the host's link and the real BleakClient."""

import asyncio
import time
from contextlib import asynccontextmanager, nullcontext

import bleak
import numpy as np
import pytest

from specinf_boards.links import gatt
from specinf_host import links
from specinf_host.codec import Codec
from specinf_host.errors import UserError
from specinf_host.links.keys import key_for
from specinf_host.listening.gateway import Gateway
from specinf_host.listening.service import end_tasks
from specinf_host.messages import Booted, Layer, Result, Samples, Triggered
from specinf_host.observer import Observer
from specinf_host.session.cryptolib import aes
from specinf_node.protocol.broadcast import hint_of
from specinf_tools.emulator.xiao import BOARD, start_xiao
from specinf_tools.emulator.xiao import logged as logged_by_xiao
from specinf_tools.flashing.bundle import Setup
from specinf_tools.flashing.drivers import Driver
from support.air import Air
from support.boards import logged, start_board
from support.emulator import need_emulator
from support.listening import PATIENCE_S, BareHost
from support.watching import view_of

PORCH = "ble://porch"


async def until(condition):
    async with asyncio.timeout(PATIENCE_S):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def serving(host, address=PORCH):
    link = asyncio.create_task(links.serve(address, host))
    try:
        yield host
    finally:
        await end_tasks([link])
        assert link.cancelled(), link.exception()


def start_porch(model, board="nicla-vision", name="porch", **choices):
    node = start_board(board, model, main=False, ble_name=name, **choices)
    node.run("from specinf_boards.assembly import make_board, make_node; node = make_node(make_board())")
    node.write(b"node.run()\x04")
    return node


@pytest.mark.parametrize("mtu", [23, 185, 247])
def test_layers_arrive_whole_at_any_mtu(small_model, monkeypatch, mtu):
    air = Air(monkeypatch, mtu)
    codec = Codec.load(small_model)
    count = codec.layer_count(small_model.network.default_level)

    async def listen(node):
        async with air.joining(node), serving(BareHost(small_model, key_for(PORCH), count)) as host:
            await until(lambda: len(host.of(Layer)) >= count)
        return host

    with start_porch(small_model) as node:
        host = asyncio.run(listen(node))
    decoder = codec.decoder(host.of(Result)[0].level)
    for layer in host.of(Layer)[:count]:
        decoder.add(layer.payload)
    assert decoder.frames()[0, 8, 8].argmax() == 0 and decoder.frames()[0, 8, 24].argmax() == 1
    assert host.connection.counts.corrupt == 0
    longest = max(map(len, air.notified))
    assert longest == 20 if mtu == 23 else 20 < longest <= mtu - 3


def test_the_wrong_key_or_none_learns_nothing_and_changes_nothing(small_model, monkeypatch):
    air = Air(monkeypatch)

    async def listen(node):
        async with air.joining(node):
            for key in (None, bytes(16)):
                async with serving(BareHost(small_model, key, 1)) as stranger:
                    await until(lambda: any(item.kind == "refused" for item in stranger.items))
                assert not stranger.of(Booted | Result | Layer)
            overheard = list(air.notified)
            async with serving(BareHost(small_model, key_for(PORCH))) as host:
                await until(lambda: host.of(Result))
        return overheard, host

    with start_porch(small_model) as node:
        overheard, host = asyncio.run(listen(node))
    assert len(set(overheard)) == 1, "a stranger hears one hello, over and over"
    assert host.of(Result)[0].window == 0 and host.connection.counts.lost == 0


def test_a_stranger_cannot_keep_the_connection(small_model, monkeypatch):
    air = Air(monkeypatch)

    async def squat(node):
        async with air.joining(node):
            device = await bleak.BleakScanner.find_device_by_name("porch", PATIENCE_S)
            async with bleak.BleakClient(device) as client:
                await client.start_notify(gatt.TO_HOST, lambda *_: None)
                await until(lambda: not client.is_connected)

    with start_board("nicla-vision", small_model, main=False, ble_name="porch") as node:
        node.run("import time, utime; time.ticks_ms = lambda clock=time.ticks_ms: 10 * clock()")
        node.write(b"from specinf_boards.assembly import *; make_node(make_board()).run()\x04")
        asyncio.run(squat(node))
    assert air.notified == [], "nothing is sent before the central writes"


def test_the_host_finds_a_node_again_after_each_deep_sleep(small_model, monkeypatch):
    air = Air(monkeypatch)

    async def listen(node):
        async with air.joining(node), serving(BareHost(small_model, key_for(PORCH))) as host:
            await until(lambda: len(host.of(Booted)) >= 2 and len(host.of(Result)) >= 2)
        return host

    choices = {"ble_name": "porch", "capacitor_f": 10, "volts": 4.5, "skip_sleep": True}
    with start_board("openmv-rt1062", small_model, **choices) as node:
        host = asyncio.run(listen(node))
        assert logged(node, "deepsleep")
    assert host.openings >= 2
    assert host.of(Result)[0].volts == pytest.approx(4.5, abs=0.02)


def test_a_harvesting_node_on_other_power_takes_a_second_host(small_model, monkeypatch):
    air = Air(monkeypatch)

    async def listen(node):
        async with air.joining(node):
            for _ in range(2):
                async with serving(BareHost(small_model, key_for(PORCH))) as host:
                    await until(lambda: host.of(Booted))

    with start_porch(small_model, capacitor_f=1, period_s=1, volts=0) as node:
        asyncio.run(listen(node))


def test_one_scan_finds_a_camera_and_a_fast_stream_node(small_model, monkeypatch):
    air = Air(monkeypatch)

    async def listen(*nodes):
        async with (
            air.joining(*nodes),
            serving(BareHost(), "ble://absent"),
            serving(BareHost(small_model, key_for(PORCH))) as camera,
            serving(BareHost(None, key_for("ble://wrist")), "ble://wrist") as wrist,
        ):
            await until(lambda: camera.of(Result) and wrist.of(Samples))
        assert air.scanners == 0

    with start_porch(small_model) as porch, start_porch(None, "pico2-w", "wrist", sensor="imu") as wrist:
        asyncio.run(listen(porch, wrist))


def test_on_harvested_power_the_radio_waits_for_a_host_once_and_then_goes_off(small_model):
    with start_board("nicla-vision", small_model, main=False, ble_name="porch") as node:
        node.run("from specinf_boards.assembly import BleLink; link = BleLink('porch', 300); import time")
        assert not (node.folder / "commands").exists()
        started = time.monotonic()
        assert node.evaluate("link.write(bytearray(9), 2, 7)") == 5
        assert time.monotonic() - started >= 0.29
        node.run("time.sleep_ms = None; link.write(bytearray(9), 2, 7); link.rest(False)")
        assert (node.folder / "commands").read_text().splitlines()[-1] == '["active", false]'


@asynccontextmanager
async def forwarding(broker):
    gateway = asyncio.create_task(Gateway([PORCH], broker.url, Observer())._serve())
    try:
        yield broker.url
    finally:
        await end_tasks([gateway])


@pytest.mark.parametrize("forwards", [False, True], ids=["directly", "through forward"])
def test_a_xiao_calls_once_and_is_then_heard_without_a_connection(
    watch_model, monkeypatch, request, forwards
):
    broker = forwards and request.getfixturevalue("broker")
    air = Air(monkeypatch)
    setup = Setup(Driver.load(BOARD), watch_model, ble_name="porch", capacitor_f=1, trigger="D1")
    views = [np.frombuffer(view_of(), "<u2").reshape(120, 160)]
    edges = [edge for at in range(40_000, 4_000_000, 100_000) for edge in ((at, 1), (at + 500, 0))][:40]

    class CountingHost(BareHost):
        overheard_triggers = 0

        def overheard(self, node, data):
            before = len(self.of(Triggered))
            wants_link = super().overheard(node, data)
            self.overheard_triggers += len(self.of(Triggered)) - before
            return wants_link

    async def listen(node):
        async with (
            air.joining(node),
            forwarding(broker) if broker else nullcontext(PORCH) as address,
            serving(CountingHost(watch_model, key_for(PORCH)), address) as host,
        ):
            await until(lambda: host.overheard_triggers)

    need_emulator()
    with start_xiao(setup, views, trigger_edges=edges) as node:
        asyncio.run(listen(node))
        assert logged_by_xiao(node, "fault") == []


def test_a_new_gateway_connects_for_a_host_that_cannot_open_its_nodes_broadcast(broker, monkeypatch):
    key, relays = bytes(16), []
    ours, anothers = (bytes([hint_of(aes, key) ^ flip]) + bytes(12) for flip in (0, 1))

    async def scan(address, relay):
        relays.append(relay)
        await asyncio.Event().wait()

    def is_wanted():
        assert not relays[0].overheard(PORCH, anothers)
        return relays[0].overheard(PORCH, ours)

    async def listen():
        async with forwarding(broker) as address, serving(BareHost(None, key), address):
            await until(lambda: relays and is_wanted())

    monkeypatch.setattr("specinf_host.links.ble.serve", scan)
    asyncio.run(listen())


def test_the_pico_sends_what_btstack_has_queued_and_then_cuts_its_radios_power(small_model):
    with start_board("pico2-w", small_model, main=False, ble_name="porch", capacitor_f=1) as node:
        node.run("from specinf_boards.assembly import make_board; link = make_board().link; link._call()")
        (node.folder / "events").write_text('["connected"]\n["written", 0, "00"]\n')
        node.run("sent = 0\nwhile sent < 1000: link.wait(1); sent += link.write(bytes(1000), sent, 1000)")
        node.run("link.rest(False)")
        assert (node.folder / "commands").read_text().count("notify") == 50
        assert logged(node, "dropped") == [0] and logged(node, "radio")[-1] == "off"


def test_a_host_with_no_adapter_is_told_so(monkeypatch):
    async def fail(_):
        raise bleak.exc.BleakError("No Bluetooth adapters found.")

    Air(monkeypatch)
    monkeypatch.setattr(bleak.BleakScanner, "start", fail)
    monkeypatch.setattr(bleak.BleakScanner, "stop", fail)
    with pytest.raises(UserError, match=r"No Bluetooth adapters found.*switch Bluetooth on"):
        asyncio.run(links.serve(PORCH, BareHost()))
