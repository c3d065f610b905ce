"""The watching loop and the host's session, joined."""

import math
from datetime import datetime
from itertools import pairwise

import pytest

from specinf_host.messages import Layer, Result, Triggered
from specinf_node.protocol import packets
from support.visits import VisitWorld, capture_in, picture_of
from support.world import BEGAN_UNIX_S, KEY, Faults

LIGHT = {"steady": False}
DEEP = {"steady": False, "deep": True, "period_ms": 2000}
NODES = {
    "steady": {},
    "light": {"gate": LIGHT},
    "deep": {"gate": DEEP},
    "broadcasting": {"gate": LIGHT, "key": KEY, "broadcasts": True},
    "deep over a radio": {"gate": DEEP, "key": KEY, "broadcasts": True},
}
EVERY_NODE = pytest.mark.parametrize("node", NODES.values(), ids=NODES)
TWO_VISITS = ["arrive 1", "leave 1", "arrive 2", "leave 2"]
DAY_S = 86_400


def two_visits(world):
    return world.show(turns=3).show(1, turns=4).show(turns=12).show(2, turns=4).show(turns=12)


def run_s(report):
    return datetime.fromisoformat(report.time).timestamp() - BEGAN_UNIX_S


def true_times(world):
    """Of the captures at which what is in view changed."""
    return [now_s for (_, before), (now_s, labels) in pairwise(world.captured) if labels != before]


def heard(world, kind):
    return [message for message in world.messages if isinstance(message, kind)]


def fires_at(*times_s):
    return lambda now_s: min((time_s for time_s in times_s if time_s > now_s), default=math.inf)


@EVERY_NODE
def test_each_visit_is_told_once_with_its_time_and_its_picture(node):
    world = two_visits(VisitWorld(blocks=16, **node).start_host())
    assert world.story == TWO_VISITS
    assert [run_s(visit) for visit in world.visits] == pytest.approx(true_times(world), abs=0.05)
    assert [photo.visit for photo in world.photos] == [visit.visit for visit in world.visits[::2]]
    assert [photo.jpeg for photo in world.photos] == [picture_of(3), picture_of(19)]
    assert [notice.kind for notice in world.notices] == ["hello"]


@EVERY_NODE
def test_visits_outlive_an_absent_host(node):
    world = two_visits(VisitWorld(blocks=16, **node))
    world.start_host().show(turns=60)
    assert world.story == TWO_VISITS
    assert [run_s(visit) for visit in world.visits] == pytest.approx(true_times(world), abs=1.1)
    assert [capture_in(photo.jpeg) for photo in world.photos] == [3, 19]
    assert not any(visit.estimated for visit in world.visits)
    assert world.start_host().cut_power().show(turns=60).story == TWO_VISITS


@pytest.mark.parametrize("fault", ["loss", "corruption", "duplication", "short_write"])
@EVERY_NODE
def test_a_bad_link_changes_no_visit(node, fault):
    world = two_visits(VisitWorld(blocks=16, faults=Faults(**{fault: 0.1}), **node).start_host()).show(
        turns=40
    )
    assert [f"{visit.kind} {visit.label}" for visit in sorted(world.visits, key=run_s)] == TWO_VISITS
    assert len({photo.visit for photo in world.photos}) == 2


def test_a_time_that_a_host_gave_outlasts_a_loss_of_power_and_a_later_one_is_an_estimate():
    world = VisitWorld(blocks=16).start_host().run(2)
    world.kill_host()
    world.show(1, turns=3).show(turns=9).cut_power(DAY_S).show(2, turns=3).show(turns=9).cut_power(DAY_S)
    world.show(3, turns=3).show(turns=9).start_host().show(turns=9)
    assert [(visit.label, visit.estimated) for visit in world.visits if visit.kind == "arrive"] == [
        ("1", False),
        ("2", True),
        ("3", False),
    ]
    times, truths = sorted(map(run_s, world.visits)), true_times(world)
    assert times[:2] + times[4:] == pytest.approx(truths[:2] + truths[4:], abs=1.1)


def test_a_visit_does_not_last_through_a_night_without_power():
    world = VisitWorld(blocks=16).start_host().run(2)
    world.kill_host()
    world.show(1, turns=12).cut_power(DAY_S).show(turns=3).start_host().show(turns=9)
    arrive, leave = world.visits
    assert leave.estimated and run_s(leave) - run_s(arrive) <= packets.CHANGE_S
    assert len(world.photos) == 1


def test_a_region_gives_a_result_with_its_box_and_takes_the_hosts_verdict():
    world = VisitWorld().start_host().show(turns=2).show(9)
    (result,), (commit,) = heard(world, Result), world.commits
    assert (result.label, result.box) == (9, (0.1, 0.2, 0.25, 0.5))
    assert len(heard(world, Layer)) == 4
    assert world.node.watcher.overruled == [(int(commit.label), round(0.9 * 4096))]
    assert world.show(1).node.watcher.overruled[1:] == []  # the host needed no layer, so it had no say


def test_a_present_host_costs_the_flash_nothing():
    world = VisitWorld(blocks=16).start_host().run(2)
    before = bytes(world.flash.memory)
    assert two_visits(world).flash.memory == before


def test_a_subject_that_stays_through_deep_sleeps_is_one_entry_and_one_picture():
    world = VisitWorld(blocks=16, gate=DEEP).show(turns=2).show(1, turns=100).start_host().show(1, turns=17)
    assert [len(view.subjects) for view in world.views if view.age_s > 10] == [0, 1]
    assert len(world.pictures) == 1


def test_an_empty_view_wakes_no_radio_between_heartbeats():
    world = VisitWorld(blocks=16, gate=DEEP).start_host().run(3)
    sent = [world.run().link.sent_bytes for _ in range(180)]
    assert len(set(sent)) - 1 == 3
    assert not world.told("gone")


def test_without_a_store_a_watching_node_does_not_sleep_deeply():
    world = two_visits(VisitWorld(gate=DEEP)).start_host().show(turns=20)
    assert world.story == TWO_VISITS
    assert (len(world.photos), world.station.connection.counts.pictures_lost) == (1, 1)


def test_a_picture_waits_for_energy():
    world = VisitWorld(gate=LIGHT | {"room": 0}).start_host().show(turns=2).show(1, turns=3)
    assert not world.pictures
    world.node.gate.room = 2000
    assert [capture_in(picture.data) for picture in world.run(3).pictures] == [5]


def test_the_cameras_own_jpeg_is_sent_if_there_is_energy_to_spare_and_a_host_to_take_it():
    jpeg = b"\xff\xd8" + bytes(range(256)) * 120 + b"\xff\xd9"
    world = VisitWorld(blocks=16).start_host()
    world.jpeg = lambda: memoryview(jpeg)
    world.show(turns=2).show(1).kill_host()
    world.show(turns=9).show(2, turns=2).start_host().show(2, turns=2)
    assert [photo.jpeg for photo in world.photos] == [jpeg, picture_of(12)]


def test_the_host_can_ask_for_a_look_and_learns_the_ignored_zones():
    world = VisitWorld(ignore=[(0, 0, 120, 60)]).start_host().run(2)
    world.station.connection.look()
    world.link.answer([], world.power.now_s)
    assert [picture.asked for picture in world.run(3).pictures] == [True]
    assert world.notices[0].details["zones"] == [(0, 0, 0.5, 0.25)]


@EVERY_NODE
@pytest.mark.parametrize(
    ("regions", "story"),
    [((1,), ["1", "1"]), ((1, 0), ["1", "1"]), ((0,), ["1", "0", "0"]), ((), ["1", "0", "0"])],
    ids=["a person", "a person beside nothing", "a region with nothing", "no region"],
)
def test_a_trigger_is_told_before_the_camera_starts_and_the_frame_settles_it(node, regions, story):
    options = node | {"gate": node.get("gate", {}) | {"period_ms": 60_000}}
    world = VisitWorld(blocks=16, trigger=fires_at(90.01), **options).start_host().run(2)
    world.power.capture = lambda: world.power.listen(0.13)
    world.show(*regions).show(*regions)
    assert len(heard(world, Triggered)) == 1
    events = [event for event in world.events if event.id == world.events[0].id]
    assert (events[-1].kind, world.captured[2][0]) == ("commit", pytest.approx(90.2, abs=0.15))
    assert events[0].latency_ms < events[-1].latency_ms - 100
    assert run_s(events[0]) == pytest.approx(90, abs=0.05)
    assert [event.label for event in events] == story


def test_on_the_air_a_visit_needs_a_connection_only_for_its_picture():
    world = VisitWorld(blocks=16, **NODES["broadcasting"]).start_host().run(2)
    connections = []
    world.power.connect = lambda answered: connections.append(world.power.now_s)
    world.show(1, 2, 3)
    assert world.story == ["arrive 1", "arrive 2", "arrive 3"] and not connections
    assert len(world.show(1, 2, 3, turns=30).show(turns=30).photos) == 3
    assert len(connections) == 1 and len(world.visits) == 6


def test_a_missed_broadcast_is_made_good_by_the_next_and_a_gap_by_a_connection():
    world = VisitWorld(blocks=16, **NODES["broadcasting"] | {"gate": LIGHT | {"room": 0}}).start_host().run(2)
    world.link.air.tap = lambda data: b""
    world.show(1).link.air.tap = None
    assert world.show(1).story == ["arrive 1"]
    world.link.air.tap = lambda data: b""
    world.show(turns=9).show(2, turns=3).link.air.tap = None
    assert world.show(turns=9).story == TWO_VISITS
    assert [run_s(visit) for visit in world.visits] == pytest.approx(true_times(world), abs=0.05)


def test_a_new_host_connects_when_it_overhears_a_broadcast():
    world = VisitWorld(blocks=16, **NODES["broadcasting"]).start_host().run(5)
    assert world.start_host().show(1).story == ["arrive 1"]


def test_a_backlog_that_comes_a_batch_at_a_time_splits_no_visit():
    world = VisitWorld(blocks=16, gate=LIGHT | {"room": 0})
    for _ in range(20):
        world.show(1).show(turns=2)
    world.run(100).node.gate.period_ms = 20_000
    world.node.gate.generous = False
    assert world.start_host().run(40).story == ["arrive 1", "leave 1"]


def test_a_picture_finds_a_visit_whose_broadcast_was_held_up():
    world = VisitWorld(blocks=16, **NODES["broadcasting"]).start_host().run(2).show(1, turns=30)
    world.link.air.latency_s = 0.6
    world.show(1, 2, turns=30)
    assert [photo.label for photo in world.photos] == ["1", "1", "2"]


def test_a_picture_finds_a_visit_that_was_ended_because_its_node_was_out_of_reach():
    world = VisitWorld(blocks=16, gate=LIGHT | {"room": 0}).start_host().run(2).show(1)
    world.up.tap = lambda data: b""
    world.node.gate.room = 4096
    world.show(1, turns=20).show(turns=600).up.tap = None
    assert world.story == ["arrive 1", "leave 1"] and not world.photos
    assert [photo.visit for photo in world.run(20).photos] == [world.visits[0].visit]


def test_visits_between_two_losses_of_power_keep_their_lengths_and_their_pictures():
    world = VisitWorld(blocks=16).start_host().run(300)
    world.up.tap = lambda data: b""
    two_visits(world.cut_power(DAY_S)).cut_power(DAY_S).up.tap = None
    assert world.run(30).story == TWO_VISITS
    times, truths = list(map(run_s, world.visits)), true_times(world)
    assert [time - times[0] for time in times] == pytest.approx([t - truths[0] for t in truths], abs=0.05)
    assert [photo.visit for photo in world.photos] == [visit.visit for visit in world.visits[::2]]


def test_entries_that_come_again_do_not_move_the_estimates_after_them():
    world = VisitWorld(blocks=16).start_host().run(300)
    world.up.tap = lambda data: b""
    two_visits(two_visits(two_visits(world.cut_power(1)))).gate.update(LIGHT, generous=False, writes=False)
    vars(world.node.gate).update(world.gate)
    world.up.tap = None
    while not world.visits:
        world.run()
    world.gate.clear()
    assert len(world.visits) < 12 == len(world.cut_power(1).run(30).visits)
    assert all(
        run_s(visit) < true_s + 1 for visit, true_s in zip(world.visits, true_times(world), strict=True)
    )


def test_a_leave_that_a_short_loss_of_power_hides_is_an_estimate():
    world = VisitWorld(blocks=16, gate=LIGHT).start_host().run(2).show(1, turns=3).cut_power(200)
    assert [visit.estimated for visit in world.show(turns=9).visits] == [False, True]
