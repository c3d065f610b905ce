"""Broadcasts to a specinf host, and BTHome's to Home Assistant's own parser."""

import time

import pytest
from bthome_ble import BTHomeBluetoothDeviceData
from habluetooth import BluetoothServiceInfoBleak

from support.visits import VisitWorld
from support.world import KEY

BTHOME_KEY = bytes(range(16))
BTHOME_UUID = "0000fcd2-0000-1000-8000-00805f9b34fb"
POOR = {"steady": False, "room": 0}  # so it never connects for a picture


def radio_node(**options):
    return VisitWorld(blocks=16, key=KEY, broadcasts=True, **{"gate": POOR} | options)


def advertisements(world):
    sent, broadcast = [], world.link.broadcast
    world.link.broadcast = lambda data, count: sent.append(bytes(data[:count])) or broadcast(data, count)
    return sent


def fields(advertisement):
    """By their types, as a scanner reads them."""
    found = {}
    while advertisement:
        length = advertisement[0]
        assert 0 < length < len(advertisement)
        found[advertisement[1]], advertisement = advertisement[2 : 1 + length], advertisement[1 + length :]
    return found


def test_an_answer_is_one_advertisement_that_shows_nothing():
    world = radio_node().start_host().run(3)
    sent = advertisements(world)
    assert world.show(1).story == ["arrive 1"]
    assert len(sent) == 2  # the region's result, and what is in view
    for advertisement in sent:
        assert len(advertisement) <= 31 and fields(advertisement)[0xFF][:2] == b"\xff\xff"
        assert bytes(world.node.watcher.box) not in advertisement


def test_a_changed_or_recorded_broadcast_is_refused_by_its_host_and_by_the_next():
    world = radio_node().start_host().run(3)
    sent = advertisements(world)
    world.link.air.tap = lambda data: b""
    world.show(1)
    heard, now_s, recording = len(world.messages), world.power.now_s, [data[7:] for data in sent]
    for data in recording:
        for bit in range(8 * len(data)):
            world.station.overhear((int.from_bytes(data, "big") ^ 1 << bit).to_bytes(len(data), "big"), now_s)
    for data in recording:
        world.station.overhear(data, now_s + 10)  # it was jammed, and is played later
    assert len(world.messages) == heard

    assert [report.kind for data in recording for report in world.station.overhear(data, now_s)][
        -1
    ] == "arrive"
    heard = len(world.messages)
    for station in (world.station, world.start_host().station):
        assert not [report for data in recording for report in station.overhear(data, now_s + 1)]
    assert len(world.messages) == heard


def test_a_host_does_not_connect_for_another_nodes_broadcast():
    world = radio_node().start_host().run(3)
    sent = advertisements(world)
    station = world.show(1).start_host(key=bytes(16)).station
    assert not station.overhear(sent[0][7:], world.power.now_s) and not station.connection.wants_link


def test_a_radio_calls_an_absent_host_seldom_and_a_new_one_that_cannot_connect_in_time():
    world, calls_s = radio_node(gate=POOR | {"period_ms": 10_000}), []
    world.power.connect = lambda answered: calls_s.append(world.power.now_s)
    world.run(1000)
    assert 3 <= len({round(call_s) for call_s in calls_s if call_s > 6400}) <= 4
    world.link.air.tap = lambda data: b""
    assert world.start_host().run(100).told("hello")
    assert len(world.start_host().run(100).told("hello")) == 2


def home_assistant(key=BTHOME_KEY):
    device = BTHomeBluetoothDeviceData(bindkey=key)

    def read(world, advertisement):
        service = fields(advertisement)[0x16]
        assert service[:2] == b"\xd2\xfc"
        info = BluetoothServiceInfoBleak(
            name="",
            address=world.link.address().hex(":").upper(),
            rssi=-60,
            manufacturer_data={},
            service_data={BTHOME_UUID: service[2:]},
            service_uuids=[],
            source="",
            device=None,
            advertisement=None,
            connectable=False,
            time=time.monotonic(),
            tx_power=None,
        )
        update = device.update(info)
        values = update.entity_values | update.binary_entity_values
        return {key.key: value.native_value for key, value in values.items() if key.key != "signal_strength"}

    return read


@pytest.mark.parametrize("gate", [POOR, POOR | {"deep": True}], ids=["light", "deep"])
def test_home_assistant_reads_presence_count_and_voltage_with_no_host_and_through_losses_of_power(gate):
    world, read = radio_node(bthome_key=BTHOME_KEY, gate=gate), home_assistant()
    sent = advertisements(world)
    for labels in [(), (1,), (1, 2), ()] * 40:  # more than the parser forgives a counter that starts again
        world.show(*labels)
        assert read(world, sent[-1]) == {"presence": bool(labels), "count": len(labels), "voltage": 3}
        if len(labels) == 2:
            world.cut_power(0.001)
    assert not home_assistant(bytes(16))(world, sent[-1])


def test_home_assistant_reads_on_after_an_erasure_and_no_nonce_repeats():
    world, read = radio_node(bthome_key=BTHOME_KEY), home_assistant()
    sent, boots = advertisements(world), []
    world.random = bytes
    for labels in [(1,), (1, 2), ()]:
        world.show(3, turns=60).show(*labels)
        assert read(world, sent[-1])["count"] == len(labels)
        boots.append(world.node.clock.boot_id)  # from which a session's nonce is made
        world.flash_again(erased=True)
    counters = [int.from_bytes(advertisement[-8:-4], "little") for advertisement in sent]
    assert counters == sorted(set(counters)) and len(set(boots)) == 3


def test_on_steady_power_bthome_has_no_voltage_and_is_repeated():
    world = VisitWorld(blocks=16, key=KEY, bthome_key=BTHOME_KEY)
    sent = advertisements(world)
    world.show(1, turns=30)
    assert len(sent) >= 10
    assert home_assistant()(world, sent[-1]) == {"presence": True, "count": 1}
