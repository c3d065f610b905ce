"""`listen` with watching nodes on pseudo-terminals."""

import io
import json
import re
import signal
import time
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import pytest
from PIL import Image

from specinf_host import Record, Visit
from specinf_host.events import iso_time
from specinf_host.messages import Picture
from specinf_host.outputs.clock import unix_of
from specinf_host.outputs.records import Recorder
from support.hosts import fleet, host, json_lines, of_kind, running, until, watching_fleet, windows_of
from support.visiting import OPTIONS


def test_nodes_with_different_shipped_models_share_a_run_and_a_record(tmp_path):
    path = tmp_path / "r.db"
    with watching_fleet() as hall, fleet(period_s=0.5) as shed:  # noqa: SIM117
        with running(
            "listen", f"hall={hall.ports[0]}", f"shed={shed.ports[0]}", "--record", path
        ) as listener:
            (arrive,) = listener.wait_for("arrive", node="hall", label="person")
            listener.wait_for("commit", node="shed")
            with Record(path) as record:
                jpeg = until(lambda: record.picture(arrive["visit"]))
            assert listener.end(signal.SIGINT) == 0
    assert abs(unix_of(arrive["time"]) - time.time()) < 120
    assert Image.open(io.BytesIO(jpeg)).size == (160, 120)
    assert [leave["visit"] for leave in of_kind("leave", listener.lines)] == [arrive["visit"]]
    assert {(line["node"], "box" in line) for line in windows_of(listener.lines)} == {
        ("hall", True),
        ("shed", False),
    }
    rerun = json_lines(host("export", path, "--rerun", "--json").stdout)
    assert rerun == [line for line in listener.lines if "text" not in line]
    words = host("export", path).stdout
    assert "hall  person arrived" in words and "shed  #" in words and "hall  #" not in words


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_visit_stays_one_through_restarts_of_the_host(tmp_path, stop):
    path, lines = tmp_path / "r.db", []
    with watching_fleet() as nodes:
        for ending in (stop, stop, signal.SIGINT):
            with running("listen", f"hall={nodes.ports[0]}", "--hold", 0, "--record", path) as listener:
                listener.wait_for("arrive")
                listener.wait_for("commit", 3)
                listener.end(ending)
            lines += [line for line in listener.lines if "visit" in line]
    first, *rest = arrivals = of_kind("arrive", lines)
    assert [line["visit"] for line in of_kind("leave", lines)] == [line["visit"] for line in arrivals]
    assert [line["continues"] for line in rest] == [first["visit"]] * 2
    with Record(path) as record:
        (visit,) = record.visits()
        assert [event.fields() for _, event in record.rerun() if event.kind == "arrive"] == arrivals
    assert (visit.arrived, visit.left) == (unix_of(first["time"]), unix_of(lines[-1]["time"]))


def test_a_picture_finds_a_visit_that_an_earlier_run_recorded(tmp_path):
    path, now = tmp_path / "r.db", time.time()
    with closing(Recorder(path, OPTIONS)) as recorder:
        for visit, node, start, end in [
            ("then", "hall", -90, -60),
            ("now", "hall", -9, 900),
            ("far", "shed", -9, 900),
        ]:
            recorder.event(Visit("arrive", visit, node, "animal", iso_time(now + start), 1), 0)
            recorder.event(Visit("leave", visit, node, "animal", iso_time(now + end), 1), 0)
    with watching_fleet() as nodes, running("listen", f"hall={nodes.ports[0]}", "--record", path) as listener:
        (arrive,) = listener.wait_for("arrive")
        with Record(path) as record:
            until(lambda: record.picture(arrive["visit"]))
        listener.end(signal.SIGINT)
    with Record(path) as record:
        assert [visit.id for visit in record.visits("animal") if visit.pictured] == ["now"]


def test_only_says_when_a_nodes_model_has_none_of_its_labels():
    with watching_fleet() as nodes, running("listen", *nodes.ports, "--only", "frog") as listener:
        assert "person, animal" in listener.wait_for("unused")[0]["text"]


def test_the_live_view_gets_fresh_pictures_and_the_record_is_spared_them(tmp_path):
    fetch = build_opener(ProxyHandler({})).open
    with watching_fleet(picture_every=10**9) as nodes:  # noqa: SIM117
        with running("listen", f"hall={nodes.ports[0]}", "--view", "--record", tmp_path / "r.db") as listener:
            url = re.search(r"http://\S+", next(line for line in listener.process.stderr if "http" in line))[
                0
            ]
            listener.wait_for("arrive")
            times = set()

            def three_have_come():
                times.add((json.load(fetch(f"{url}live?node=hall"))["picture"] or {}).get("time"))
                return len(times - {None}) >= 3

            until(three_have_come)
            assert Image.open(fetch(f"{url}live.jpg?node=hall")).size == (160, 120)
            assert time.time() - json.load(fetch(f"{url}status"))["nodes"][0]["heard"] < 30
            listener.end(signal.SIGINT)
    with Record(tmp_path / "r.db") as record:
        assert (
            len(
                {
                    heard.item.id
                    for heard in record.heard(kinds=["picture"])
                    if isinstance(heard.item, Picture)
                }
            )
            == 1
        )
        assert not record.visits()[0].pictured
