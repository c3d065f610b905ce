"""The benchmark's own arithmetic, with the shipped `words` model on drifting pictures and a steady link."""

from dataclasses import replace

import numpy as np
import pytest

from specinf_host.codec import Codec
from specinf_host.model import Model
from specinf_node.protocol import packets
from specinf_tools.bench.fusion.bench import METHODS, FusionBench
from specinf_tools.bench.fusion.offsets import alignment_errors
from specinf_tools.bench.fusion.rivals import REQUEST_BYTES
from specinf_tools.bench.fusion.trials import ONE_WAY_S
from specinf_tools.datasets.streams import Stream, Streams
from specinf_tools.training.fusion.time_order import FULL, QUALITIES, Quality, TimeOrder, filled
from support.commands import refusal, run_json

pytestmark = pytest.mark.xdist_group("bench_fusion")

WINDOWS, WINDOW_S = 6, 0.48


@pytest.fixture(scope="module")
def bench():
    model, rng = Model.load("words"), np.random.default_rng(0)
    drift = rng.normal(0, 2, (12 * WINDOWS, 8, 8, 1)).cumsum(axis=0).repeat(4, axis=1).repeat(4, axis=2)
    frames = (Codec.load(model).decoder(0).frames()[0] + drift).clip(0, 255).astype(np.uint8)
    sound = rng.normal(size=(3840 * WINDOWS, 1)).astype(np.float32)
    spans = (np.arange(WINDOWS)[:, None] + [0, 1]) * WINDOW_S
    streams = Streams(
        Stream(frames, 25), Stream(sound, 8000), spans, spans, np.arange(WINDOWS), model.classes
    )
    bench = FusionBench(model, streams)
    bench.start(0, draws=1)
    return bench


def windows_of(bench):
    return bench.layout.slow_windows(bench.streams.slow, bench.streams.middles_s)


def rate(bench):
    return bench.trials.all[0].link.mean_bytes_per_s


def test_the_fast_stream_alone_costs_no_wait_and_only_the_packets_that_keep_time(bench):
    score = bench.run("fast-only", {})
    assert 0 < score.bytes.min() <= score.bytes.max() < 30
    assert score.waited_s == pytest.approx(0, abs=1e-9)


def test_fixed_layers_pay_for_the_real_payloads_their_packets_and_their_time_on_the_link(bench):
    score = bench.run("fixed-layers", {"count": 3})
    payloads = np.array(
        [sum(map(len, bench.fusion.codec.encode(window, 0, 3))) for window in windows_of(bench)]
    )
    layer_bytes = score.waited_s * rate(bench)
    escapes = layer_bytes.round() - payloads - 3 * packets.LAYER_OVERHEAD
    assert 0 <= escapes.min() <= escapes.max() < 0.15 * payloads.max()
    requests = score.bytes - layer_bytes - bench.run("fast-only", {}).bytes
    assert requests == pytest.approx(9, abs=4)


def test_a_rival_may_choose_a_coarser_quantiser(bench):
    fine, coarse = (bench.run("one-time-profiling", {"quality": 0, "coarseness": each}) for each in (1, 4))
    assert (coarse.bytes < fine.bytes / 2).all()


def test_blocking_on_a_third_of_the_rate_waits_two_windows_and_a_frame(bench):
    assert bench.run("blocking", {}).waited_s.mean() == pytest.approx(2 * WINDOW_S + 0.04, rel=0.01)


def test_blocking_gets_frames_of_40_db_and_no_finer_than_it_must(bench):
    windows = windows_of(bench)
    step = TimeOrder.fit(windows).step
    errors = [
        np.square(TimeOrder(s).pictures(windows) - windows.astype(float)).mean() for s in (step, step + 1)
    ]
    assert errors[0] <= 255**2 / 10**4 < errors[1]


def test_missing_frames_lie_on_a_line_and_the_last_is_held():
    pictures = np.array([10, 99, 30, 99, 99], np.uint8).reshape(5, 1, 1, 1)
    assert filled(pictures, np.array([0, 2])).ravel().tolist() == [10, 20, 30, 30, 30]


def table(bench, *accurate):
    """An accuracy table for every class that is perfect at some (quality, frames) and else poor."""
    accuracy = np.full((1, len(bench.model.classes), len(QUALITIES), 13), 0.5)
    for quality, frames in accurate:
        accuracy[..., QUALITIES.index(quality), frames] = 1
    return {"tables": accuracy, "quality": QUALITIES.index(FULL), "head": "imputed"}


def test_the_paper_commits_at_once_if_its_table_promises_nothing_better(bench):
    score = bench.run("paper", table(bench))
    assert not score.waited_s.any()
    # It pays for the frames that have left before the node hears of the commit, and for telling it.
    carried = rate(bench) * (WINDOW_S + 2 * ONE_WAY_S - 0.04)
    assert (carried < score.bytes - REQUEST_BYTES).all()
    assert (score.bytes - REQUEST_BYTES < carried + bench.coded(1).sizes(FULL).max(axis=1)).all()


def test_the_paper_waits_for_the_fewest_frames_that_its_table_needs(bench):
    score = bench.run("paper", table(bench, (FULL, 9), (FULL, 12)))
    assert score.bytes == pytest.approx(bench.coded(1).sizes(FULL)[:, :9].sum(axis=1) + REQUEST_BYTES)


def test_the_paper_changes_quality_when_that_is_cheaper_and_pays_a_round_trip(bench):
    small = Quality(2, 2)
    score = bench.run("paper", table(bench, (FULL, 12), (small, 4)))
    resent = bench.coded(1).sizes(small)[:, :4].sum(axis=1)
    assert score.waited_s == pytest.approx(2 * ONE_WAY_S + resent / rate(bench))
    assert (score.bytes >= resent).all()


def test_a_budget_of_frames_keeps_the_paper_from_waiting_for_more(bench):
    assert not bench.run("paper", table(bench, (FULL, 12)) | {"budget": 2}).waited_s.any()


@pytest.mark.parametrize("method", ["adaptive-bitrate", "frame-sampling", "retraining"])
def test_rivals_that_never_wait_send_no_more_than_the_link_can_carry(bench, method):
    score = bench.run(method, bench.tuned(0)[method])
    assert not score.waited_s.any()
    assert 0 < score.bytes.max() <= rate(bench) * WINDOW_S


def test_equation_14_is_scored_beside_our_alignment_only_if_there_are_rivals(bench, monkeypatch):
    whole = np.array([[0, WINDOWS * WINDOW_S]])
    monkeypatch.setattr(bench, "streams", replace(bench.streams, clips=whole))
    assert 0 < alignment_errors(bench, 0)["eq14_alignment_ms"] < 1000
    monkeypatch.setattr(bench, "has_rivals", False)
    assert set(alignment_errors(bench, 0)) == {"alignment_ms", "found", "search_bytes"}


def test_the_targets_hold_on_the_test_sentences(reference_data):
    data = reference_data / "words/test.npz"
    *rows, rest = run_json("specinf-tools", "bench", "fusion", "--data", data, "--snr", 0, "--draws", 2)
    assert [row["method"] for row in rows] == list(METHODS)
    ours, _, _, _, blocking, *_ = rows
    rivals = [row for row in rows[1:] if row["method"] != "fast-only"]
    assert ours["accuracy"] >= max(0.955, blocking["accuracy"] - 0.01)
    assert ours["differs"] <= 0.03
    assert ours["bytes"] <= min(52, *(rival["bytes"] / 2 for rival in rivals))
    assert rest["alignment_ms"] <= 45


def test_a_camera_model_is_refused():
    assert "no two-stream model" in refusal("specinf-tools", "bench", "fusion", "--model", "cifar10")
