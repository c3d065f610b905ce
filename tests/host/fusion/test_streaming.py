"""The engine with a node that streams, and a fast stream beside it."""

import numpy as np
import pytest

from specinf_host.fusion import Engine, Settings
from specinf_host.fusion.rules import FixedLayers
from specinf_host.messages import Booted, More, Progress, Samples
from support.toy_fusion import CLASSES, FAST_HZ, FRAME_HZ, FRAMES, Rig, check_lives, picture, sound

SPAN_S = FRAMES / FRAME_HZ
LABELS = [0, 3, 1, 1, 2, 0, 3, 2, 1, 0, 2, 3]
NAMES = [CLASSES[label] for label in LABELS]
END_S = len(LABELS) * SPAN_S
RUN = 4  # samples in a message


def scene(streaming, rule=None, heard=lambda time_s: time_s, node_until_s=END_S, noise=0.1, **settings):
    """`heard` gives the arrival time of the samples of each moment, or None if they are lost."""
    rng = np.random.default_rng(0)
    frames = np.concatenate([picture(rng, label, FRAMES, 0.2) for label in LABELS])
    samples = np.concatenate([sound(rng, label, noise) for label in LABELS])

    def window_at(capture):
        return (
            frames[capture : capture + FRAMES] if capture + FRAMES <= node_until_s * FRAME_HZ + 0.5 else None
        )

    settings = Settings(**{"fast_stream": True, "audit_share": 0, "open_set": False} | settings)
    rig = Rig(Engine(streaming, "lips", settings, rule), window_at)
    rig.captured_s = lambda capture: capture / FRAME_HZ + SPAN_S
    for captures in range(0, round(node_until_s * FRAME_HZ) + 1, 2):
        rig.send(Progress(captures, 3.3, 0.0), captures / FRAME_HZ)
    for first in range(0, len(samples), RUN):
        arrival_s = heard((first + RUN) / FAST_HZ)
        if arrival_s is not None:
            rig.send(Samples(first, FAST_HZ, samples[first : first + RUN]), arrival_s)
    check_lives(rig.run().events())
    return rig


def commits(rig):
    return sorted(rig.events("commit"), key=lambda event: event.window)


def labels(rig):
    return [commit.label for commit in commits(rig)]


def test_windows_follow_a_fixed_hop(streaming):
    rig = scene(streaming)
    assert labels(rig) == NAMES
    assert [commit.window for commit in commits(rig)] == list(range(0, FRAMES * len(LABELS), FRAMES))
    assert {(commit.exit, commit.volts) for commit in commits(rig)} == {(None, 3.3)}


def test_clear_sound_commits_at_once_with_no_layer(streaming):
    assert {(commit.bytes, commit.latency_ms) for commit in commits(scene(streaming))} == {(0, 0)}


def test_layers_settle_what_noisy_sound_cannot(streaming):
    alone = scene(streaming, FixedLayers(0), noise=4)
    fused = scene(streaming, noise=4, max_loss=0)
    assert labels(alone) != NAMES == labels(fused)
    assert fused.events("rollback")


def test_layers_are_asked_for_before_their_frames_are_captured(streaming):
    rig = scene(streaming, FixedLayers(2))
    assert {commit.latency_ms for commit in commits(rig)} == {20}
    assert More(FRAMES, 0, 2) in rig.requests()[:2]


def test_doubtful_sound_asks_for_layers_just_before_its_end(streaming):
    rig = scene(streaming, noise=4)
    first = rig.outputs.index(next(output for output in rig.outputs if isinstance(output, More)))
    assert all(
        event.window < rig.outputs[first].window for event in rig.events() if event in rig.outputs[:first]
    )


def test_a_table_places_windows_on_the_fast_streams_clock(streaming):
    """The sound is switched on late, so its clock reads 0 at the node's third window."""
    rng = np.random.default_rng(0)
    rows = [(SPAN_S * row, SPAN_S * (row + 1)) for row in (3, 0, 5)]
    engine = Engine(streaming, "lips", Settings(fast_stream=True, windows=rows, max_loss=0, open_set=False))
    rig = Rig(engine, lambda capture: picture(rng, LABELS[capture // FRAMES], FRAMES, 0))
    for index, label in enumerate(LABELS):
        rig.send(Progress((index + 1) * FRAMES, None, 0), (index + 1) * SPAN_S)
        if index >= 2:
            values = sound(rng, label, 0)
            rig.send(Samples((index - 2) * len(values), FAST_HZ, values), (index + 1) * SPAN_S)
    assert [(each.window, each.label) for each in commits(rig.run())] == [
        (8, "bee"),
        (20, "ant"),
        (28, "cat"),
    ]


@pytest.mark.parametrize(
    "heard",
    [
        lambda time_s: None,
        lambda time_s: time_s if time_s < 1 else None,
        lambda time_s: time_s if round(time_s * 10) % 3 else None,
        lambda time_s: time_s if time_s < 0.5 else max(time_s, 2.2),
    ],
    ids=["absent", "stops", "patchy", "stalls"],
)
def test_frames_carry_on_when_the_fast_stream_fails(streaming, heard):
    assert labels(scene(streaming, heard=heard)) == NAMES


def test_frames_alone_need_no_fast_stream(streaming):
    rig = scene(streaming, heard=lambda time_s: None, fast_stream=False)
    assert labels(rig) == NAMES
    assert all(commit.bytes for commit in commits(rig))


def test_sound_carries_on_when_the_node_falls_silent(streaming):
    rig = scene(streaming, node_until_s=0.8, max_loss=0)
    assert labels(rig) == NAMES
    assert [commit.reason for commit in commits(rig)] == ["complete"] * 4 + ["deadline"] * 8


def test_sound_that_comes_late_still_counts(streaming):
    def heard(time_s):
        return time_s if time_s < 0.5 else max(time_s, 2.2)

    rig = scene(streaming, heard=heard, node_until_s=0.4, max_loss=0, offset_s=0.0)
    assert labels(rig) == NAMES


def test_a_reboot_loses_no_row_of_the_table(streaming):
    values = sound(np.random.default_rng(0), 2, 0)
    rig = Rig(
        Engine(streaming, "lips", Settings(fast_stream=True, windows=[(1, 1 + SPAN_S)])), lambda _: None
    )
    rig.send(Progress(0, None, 0), 0)
    rig.send(Booted("again"), 0.5)
    rig.send(Progress(0, None, 0), 0.6)
    for index in range(8):
        rig.send(Samples(index * len(values), FAST_HZ, values), (index + 1) * SPAN_S)
    assert [(commit.id, commit.label) for commit in commits(rig.run())] == [("again-8", "cat")]


@pytest.mark.parametrize(("hz", "channels"), [(8000, 1), (FAST_HZ, 3)])
def test_a_fast_stream_of_another_kind_is_refused_once(streaming, hz, channels):
    rig = Rig(Engine(streaming, "lips", Settings(fast_stream=True)), lambda _: None)
    for second in range(3):
        rig.send(Progress(second * FRAME_HZ, None, 0), second)
        rig.send(Samples(second * hz, hz, np.ones((hz, channels), np.float32)), second + 1)
    (notice,) = rig.run().notices("refused")
    assert f"has {channels} x {hz} Hz" in notice.text
    assert not rig.events()
