from datetime import datetime
from itertools import pairwise

import pytest

from specinf_host.messages import Layer, Progress, Result
from specinf_node.compat import TICKS_MASK
from specinf_node.protocol.packets import BACKLOG
from specinf_node.tasks.retained import woke_from_deep_sleep
from support.toys import BLACK, WHITE, host_label, layers_wanted, node_label, payload
from support.world import BEGAN_UNIX_S, KEY, Faults, World

LIGHT_SLEEP = {"steady": False}
DEEP_SLEEP = {"steady": False, "deep": True}
POWERS = pytest.mark.parametrize("gate", [{}, LIGHT_SLEEP, DEEP_SLEEP], ids=["steady", "light", "deep"])
DAY_MS = 86_400_000
NEEDS_LAYERS = 8


def right_label(scene):
    label = node_label(scene)
    return str(host_label(label, [payload(scene, layer, scene) for layer in range(layers_wanted(label))]))


def labels(world):
    return [commit.label for commit in world.commits]


def heard(world, kind):
    return [message for message in world.messages if isinstance(message, kind)]


@POWERS
def test_every_scene_is_committed_once_with_the_layers_that_it_needs(gate):
    world = World(gate=gate).start_host().run(60)
    assert labels(world) == [right_label(scene) for scene in range(60)]
    assert len({commit.id for commit in world.commits}) == 60
    assert {len(layer.payload) for layer in heard(world, Layer)} >= {0, 240, 241, 600}
    assert [notice.kind for notice in world.notices] == ["hello"]


@pytest.mark.parametrize("fault", ["short_write", "noise", "duplication"])
def test_short_writes_noise_and_duplicates_change_nothing(fault):
    world = World(faults=Faults(**{fault: 0.5})).start_host().run(60)
    assert labels(world) == [right_label(scene) for scene in range(60)]


@pytest.mark.parametrize("fault", ["loss", "corruption"])
def test_what_is_lost_or_corrupt_is_sent_again(fault):
    world = World(faults=Faults(**{fault: 0.05})).start_host().run(200)
    assert labels(world) == [right_label(scene) for scene in range(200)]


def test_a_node_that_waits_for_a_host_captures_only_for_one():
    world = World(wait_for_host=True).run(10)
    assert world.scene is None
    world.start_host().run(4)
    assert [commit.window for commit in world.commits] == list(range(world.scene + 1)) != []
    world.kill_host()
    world.run(20)
    assert world.node.backlog.count == 1


def test_the_frame_that_waited_for_the_next_host_keeps_its_layers():
    world = World(scenes=[0, NEEDS_LAYERS, 1], wait_for_host=True).start_host().run()
    world.kill_host()
    world.run(3).start_host().run(2)
    assert labels(world) == [right_label(scene) for scene in (0, NEEDS_LAYERS, 1)]


def test_results_wait_for_an_absent_host_and_come_with_their_age():
    world = World(gate=LIGHT_SLEEP | {"period_ms": DAY_MS}).run(20).start_host().run(13)
    results = heard(world, Result)
    assert [result.window for result in results] == list(range(33))
    assert [round(result.age_s * 1000 / DAY_MS, 3) for result in results] == list(range(32, -1, -1))
    assert [result.layers_kept for result in results] == [False] * 32 + [True]


def test_a_full_backlog_gives_up_its_oldest_and_the_host_is_told():
    world = World().run(BACKLOG + 10).start_host().run(2)
    windows = [commit.window for commit in world.commits]
    assert windows == list(range(windows[0], BACKLOG + 12))
    assert world.station.connection.counts.lost == windows[0] >= 10
    assert world.told("loss") == [f"results lost: {windows[0]}"]


def test_without_a_store_results_that_die_in_deep_sleep_are_counted_and_none_dies_once_a_host_is_back():
    world = World(gate=DEEP_SLEEP).run(40).start_host().run(20)
    assert (world.station.connection.counts.lost, len(world.commits)) == (40, 20)


@POWERS
def test_with_a_store_results_outlive_an_absent_host_and_keep_their_ids_and_times(gate):
    world = World(gate=gate | {"period_ms": 5000}, blocks=16).run(100).start_host().run(20)
    results = heard(world, Result)
    assert [result.label for result in results] == [node_label(scene) for scene in range(120)]
    assert len({commit.id for commit in world.commits}) == 120
    times = [datetime.fromisoformat(commit.time).timestamp() - BEGAN_UNIX_S for commit in world.commits]
    assert times == pytest.approx(range(0, 600, 5), abs=4 if gate.get("steady", True) else 1.1)
    assert not world.told("loss")


def test_on_the_air_results_are_broadcast_and_confirmed_now_and_then():
    world = World(gate=LIGHT_SLEEP | {"listen_ms": 0}, key=KEY, broadcasts=True, blocks=16).start_host().run()
    connections = []
    world.power.connect = lambda answered: connections.append(answered)
    assert [len(world.run().commits) for _ in range(70)] == list(range(2, 72))
    assert len(connections) == 2
    world.link.air.tap = lambda data: b""
    assert sorted(commit.window for commit in world.run(26).commits) == list(range(97))


@pytest.mark.parametrize("gate", [LIGHT_SLEEP, DEEP_SLEEP], ids=["light", "deep"])
def test_the_node_backs_off_from_an_absent_host(gate):
    world = World(gate=gate, blocks=16)
    listened = [0] + [world.run().listened_ms for _ in range(70)]
    calls = [turn for turn, (before, after) in enumerate(pairwise(listened)) if after > before]
    assert calls == [0, 1, 2, 4, 8, 16, 32, 48, 64]


def test_a_poor_node_sends_its_backlog_a_little_at_a_time():
    world = World(gate=LIGHT_SLEEP | {"generous": False, "listen_ms": 0}).run(16).start_host()
    assert [len(world.run().commits) for _ in range(3)] == [2, 4, 6]
    assert len(world.run(20).commits) == 39


def test_a_result_keeps_its_id_for_a_restarted_host():
    world = World().start_host().run(2)
    world.down.tap = lambda data: b""
    world.run()
    first = world.commits[-1]
    world.down.tap = None
    world.start_host().run(2)
    assert [commit.id for commit in world.commits].count(first.id) == 2


def test_a_host_that_knows_earlier_commits_does_not_repeat_them():
    world = World().start_host().run(2)
    world.down.tap = lambda data: b""
    world.run()
    world.down.tap = None
    world.start_host(committed={commit.id for commit in world.commits}).run(2)
    assert [commit.window for commit in world.commits] == [0, 1, 2, 3, 4]
    assert not world.node.backlog.count


def test_a_reboot_does_not_look_like_duplicates():
    world = World().start_host().run(3)
    world.cut_power()
    world.run(3)
    assert [commit.window for commit in world.commits] == [0, 1, 2, 0, 1, 2]
    assert len({commit.id for commit in world.commits}) == 6
    assert world.told("loss") == ["restarts of the node: 1"]


@POWERS
def test_the_wrap_of_the_ticks_changes_nothing(gate):
    def story(first_tick_ms):
        world = World(gate=gate)
        world.first_tick_ms = first_tick_ms
        world.run(3).start_host().run(10)
        return world.events, world.now_ms

    for before_wrap_ms in (10, 1500, 3040, 8020):
        assert story(TICKS_MASK - before_wrap_ms) == story(0)


def test_an_unread_port_holds_up_nothing_and_loses_layers_before_results():
    world = World(scenes=range(NEEDS_LAYERS, 100)).start_host()
    world.writable = False
    assert world.run(30).now_ms < 40_000
    world.writable = True
    world.run(2)
    assert [commit.window for commit in world.commits] == list(range(32))
    assert {layer.window for layer in heard(world, Layer)} <= {30, 31}


def test_a_layer_that_the_gate_refuses_ends_in_a_commit_for_energy():
    world = World(scenes=[NEEDS_LAYERS], gate=LIGHT_SLEEP | {"generous": False}).start_host().run()
    assert [(commit.label, commit.reason) for commit in world.commits] == [("8", "energy")]
    assert not world.node.backlog.count


def test_announced_sleep_commits_what_is_open():
    world = World(scenes=[0, NEEDS_LAYERS], gate=LIGHT_SLEEP | {"period_ms": 60_000}).start_host().run()
    world.down.tap = lambda data: b""
    commit = world.run().commits[-1]
    assert (commit.window, commit.reason) == (1, "energy")
    assert commit.latency_ms < 1000


def test_the_host_learns_how_long_a_deep_sleep_lasts():
    world = World(gate=DEEP_SLEEP | {"period_ms": 60_000}).start_host().run()
    assert world.station.connection.asleep_until == pytest.approx(60, abs=0.1)


def test_a_turn_that_the_gate_refuses_costs_no_capture_and_no_byte():
    world = World(gate=DEEP_SLEEP | {"awake": False})
    world.up.tap = pytest.fail
    assert world.run(5).scene is None
    assert not world.listened_ms


def test_the_gates_memory_survives_deep_sleep_alone():
    def memory_after(mishap):
        world = World(gate=DEEP_SLEEP)
        world.start_node()
        world.node.gate.memory = b"learning"
        mishap(world.run())
        world.start_node()
        return world.node.gate.memory

    assert memory_after(lambda world: None) == b"learning"
    assert memory_after(World.cut_power) == bytes(8)
    assert memory_after(World.boot) == bytes(8)  # a crash after the wake


def test_only_a_wake_from_deep_sleep_looks_like_one():
    world = World(gate=DEEP_SLEEP)
    assert not woke_from_deep_sleep(world)
    assert woke_from_deep_sleep(world.run())
    world.cut_power()
    assert not woke_from_deep_sleep(world)


def test_an_unchanged_scene_skips_the_network_and_gives_a_sign_of_life():
    world = World(scenes=[1, 1, 1, 2, 2]).start_host().run()
    run_stage, world.model.run_stage = world.model.run_stage, pytest.fail
    world.run(2).model.run_stage = run_stage
    assert [commit.window for commit in world.run(2).commits] == [0, 3]
    assert [progress.captures for progress in heard(world, Progress)] == [2, 3, 5]


def test_on_harvested_power_an_unchanged_scene_seldom_wakes_the_radio():
    world = World(scenes=[1] * 300, gate=LIGHT_SLEEP).start_host().run()
    listened_ms = world.listened_ms
    assert len(heard(world.run(299), Progress)) == 2
    assert not world.told("gone")
    assert world.listened_ms == listened_ms


def test_a_new_host_is_told_an_unchanged_scene_but_a_reopened_link_is_not():
    world = World(scenes=[1] * 20).start_host().run(3)
    world.station.opened(3)
    world.down.put(world.station.outgoing())
    assert len(world.run(3).commits) == 1
    assert len(world.start_host().run(3).commits) == 2


def test_a_black_or_saturated_frame_gives_no_confidence_and_no_layers():
    world = World(scenes=[1, BLACK, BLACK, WHITE]).start_host().run(4)
    assert [
        (result.window, result.exit, result.confidence, result.layers_kept) for result in heard(world, Result)
    ][1:] == [
        (1, 0, 0, False),
        (3, 0, 0, False),
    ]


def test_time_spent_connecting_a_radio_is_not_taken_for_silence():
    world = World(gate=LIGHT_SLEEP).run(2).start_host()
    write = world.link.write

    def connect_and_write(*arguments):
        world.link.write = write
        world.power.now_s += 2
        return write(*arguments)

    world.link.write = connect_and_write
    assert len(world.run().commits) == 3
