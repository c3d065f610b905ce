import asyncio
import json
import re
import signal
import subprocess
from contextlib import ExitStack
from functools import partial

import pytest

from specinf_host.errors import UserError
from specinf_host.events import Notice
from specinf_host.links.broker import PASSWORD_VARIABLE, Broker, BrokerAddress
from specinf_host.messages import Gone, Result, Silent
from specinf_host.observer import Observers
from specinf_host.outputs.mqtt import publishing
from specinf_host.outputs.selection import Selection
from support.broker import PASSWORD
from support.hosts import assert_refused, fleet, host, of_kind, running, until, windows_of
from support.visiting import BOXES, Script, jpeg_of


def test_events_are_published_with_availability_and_discovery(broker):
    heard = broker.watch()
    with fleet() as nodes, running("listen", f"porch={nodes.ports[0]}", "--mqtt", broker.url) as listener:
        listener.wait_for("commit", 5)
        config = json.loads(until(lambda: heard.get("homeassistant/sensor/specinf_porch_label/config"))[0])
        alive = [entry["topic"] for entry in config["availability"]]
        until(lambda: [heard.get(topic) for topic in alive] == [["online"], ["offline", "online"]])
        assert listener.end(signal.SIGINT) == 0
    until(lambda: heard[alive[0]][-1] == "offline")
    assert [*map(json.loads, heard["specinf/node/porch/event"])] == windows_of(listener.lines)
    assert (config["unique_id"], config["availability_mode"]) == ("specinf_porch_label", "all")
    later = broker.watch()
    assert (
        json.loads(until(lambda: later.get(config["state_topic"]))[0])
        == of_kind("commit", listener.lines)[-1]
    )
    assert PASSWORD not in json.dumps([heard, listener.lines])


def test_a_name_cannot_reach_other_topics_and_a_killed_host_goes_offline(broker):
    heard = broker.watch()
    with (
        fleet() as nodes,
        running("listen", f"# +{{{{x}}}}={nodes.ports[0]}", "--mqtt", broker.url) as listener,
    ):
        until(lambda: any(topic.endswith("/state") for topic in list(heard)))
        listener.end(signal.SIGKILL)
    until(lambda: ["online", "offline"] in list(heard.values()))
    assert all(
        re.fullmatch(r"specinf/(node|host)/[\w-]+/\w+|homeassistant/sensor/[\w-]+/config", t) for t in heard
    )


def test_events_wait_out_a_broker_restart_and_discovery_is_made_again(broker):
    with fleet() as nodes, running("listen", f"porch={nodes.ports[0]}", "--mqtt", broker.url) as listener:
        listener.wait_for("commit")
        broker.stop()
        listener.wait_for("broker")
        missed = listener.wait_for("commit", len(of_kind("commit", listener.lines)) + 3)[-3:]
        listener.process.send_signal(signal.SIGSTOP)  # so that it does not reconnect before we watch
        broker.start()
        heard = broker.watch()
        listener.process.send_signal(signal.SIGCONT)
        until(
            lambda: all(json.dumps(commit) in heard.get("specinf/node/porch/event", []) for commit in missed)
        )
        until(lambda: "homeassistant/sensor/specinf_porch_label/config" in heard)
        until(lambda: heard.get("specinf/node/porch/status") == ["online"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_events_that_a_broker_missed_are_sent_by_the_next_run(broker, tmp_path, stop):
    options = "--mqtt", broker.url, "--record", tmp_path / "r.db"
    with fleet() as nodes:
        with running("listen", f"porch={nodes.ports[0]}", *options) as listener:
            listener.wait_for("commit")
            broker.stop()
            (gone,) = listener.wait_for("broker")
            listener.wait_for("commit", len(of_kind("commit", listener.lines)) + 50)
            listener.end(stop)
        missed = windows_of(listener.lines[listener.lines.index(gone) :])
        if stop == signal.SIGINT:
            assert len(missed) <= listener.lines[-1]["unsent"] <= len(listener.lines)
        broker.start()
        heard = broker.watch()
        for _ in range(2):
            assert host("listen", f"porch={nodes.ports[0]}", *options, "--count", 1).returncode == 0
    texts = [*map(json.dumps, missed)]
    assert [text for text in heard["specinf/node/porch/event"] if text in texts] == texts


def test_with_no_record_the_events_that_are_lost_are_counted(broker):
    with fleet() as nodes, running("listen", *nodes.ports, "--mqtt", broker.url) as listener:
        listener.wait_for("commit")
        broker.stop()
        listener.wait_for("broker")
        listener.wait_for("commit", len(of_kind("commit", listener.lines)) + 3)
        assert listener.end(signal.SIGINT) == 2
        assert int(re.search(r"(\d+) events never reached", listener.process.stderr.read())[1]) >= 6


def test_with_only_the_state_clears_when_the_subject_leaves(broker):
    heard = broker.watch()
    with (
        fleet() as nodes,
        running("listen", f"porch={nodes.ports[0]}", "--mqtt", broker.url, "--only", "cat"),
    ):

        def labels():
            return [json.loads(text)["label"] for text in heard.get("specinf/node/porch/state", [])]

        until(lambda: "cat" in labels() and labels()[-1] is None)
    assert set(labels()) == {"cat", None}


def published_visits(broker, model, story, only=()):
    """What is heard of a node that `story(script, moment)` drives. Awaiting a moment lets the loop turn."""
    heard = broker.watch()

    async def scene():
        async with publishing(broker.url, ["porch"], None, only, print) as (publisher, states):
            await story(
                Script(Observers(Selection(publisher, only), states), model), partial(asyncio.sleep, 0)
            )
            await asyncio.sleep(0)

    asyncio.run(scene())
    until(lambda: any("/host/" in topic and "offline" in texts for topic, texts in list(heard.items())))
    return {topic.removeprefix("specinf/node/porch/"): texts for topic, texts in heard.items()}


def test_home_assistant_gets_occupancy_counts_a_picture_and_the_last_visit(broker, watch_model):
    async def story(script, moment):
        for now, labels in [
            (0, ["person"]),
            (1, ["person"] * 2),
            (2, []),
            (3, ["person", "vehicle"]),
            (4, []),
            (9, []),
        ]:
            script.sees(now, *labels, colour="red" if now == 0 else None)
            await moment()

    heard = published_visits(broker, watch_model, story, only=["person", "animal"])
    assert (heard["count/person"], heard["count/animal"]) == (["0", "1", "2", "1", "0"], ["0"])
    assert [json.loads(text)["label"] for text in heard["state"]] == [None, "person", None]
    assert [json.loads(text)["kind"] for text in heard["visit"]] == ["arrive", "leave"]
    assert heard["last_visit"] == heard["visit"][:1]
    assert heard["picture"] == [jpeg_of("red").decode("latin-1")]
    configs = {topic: json.loads(texts[0]) for topic, texts in heard.items() if topic.endswith("/config")}
    assert {(topic.split("/")[1], config["name"]) for topic, config in configs.items()} == {
        *(("binary_sensor", name) for name in ("Person", "Animal")),
        *(("sensor", name) for name in ("Person count", "Animal count", "Last visit", "Label")),
        ("image", "Last picture"),
    }
    for config in configs.values():
        assert (
            config.get("state_topic", config.get("image_topic")).removeprefix("specinf/node/porch/") in heard
        )


def test_visits_that_were_stored_are_told_but_occupy_nothing(broker, watch_model):
    async def story(script, moment):
        for labels, age_s in [(["person"], 9000), ([], 8990), (["animal"], 500), (["animal"], 0)]:
            script.sees(10_000, *labels, age_s=age_s)
            await moment()

    heard = published_visits(broker, watch_model, story)
    assert (heard["count/person"], heard["count/animal"]) == (["0"], ["0", "1"])
    assert len(heard["visit"]) == 3


def test_an_occupied_room_is_never_both_available_and_empty(broker, watch_model, monkeypatch):
    retained, shown, retain = {}, set(), Broker.retain

    def noted(self, topic, payload):
        retained[topic.removeprefix("specinf/node/porch/")] = payload
        shown.add((retained.get("status"), retained.get("count/person")))
        retain(self, topic, payload)

    async def story(script, moment):
        for now in (0, 100):
            script.observer.event(Notice("porch", "hello", "connected"), now)
            script.sees(now, "person")
            await moment()
            for age_s in (70, 0) if now else ():  # a change that waited in the node, and then its news
                script.sees(script.now + age_s, "person", age_s=age_s)
                await moment()
            script.now += 50
            script.send(Gone() if now else Silent())
            script.now += 10
            script.send(None)

    monkeypatch.setattr(Broker, "retain", noted)
    assert published_visits(broker, watch_model, story)["count/person"] == list("0101010")
    assert ("online", "1") in shown and ("online", "0") not in shown


def test_a_commit_by_deadline_does_not_bring_a_gone_node_back(broker, watch_model):
    async def story(script, moment):
        script.sees(0)
        await moment()
        script.send(Result(0, 1, 0.4, 1, 2, None, 0, 0, True, 20, box=BOXES["person"]))
        script.observer.event(Notice("porch", "gone", "silent"), 0)
        script.now = 60
        script.send(None)
        assert script.reports[-1].reason == "deadline"

    assert published_visits(broker, watch_model, story)["status"] == ["offline", "online", "offline"]


def test_a_node_that_an_earlier_run_left_online_is_not_so_in_the_next(broker, watch_model):
    async def seen(script, moment):
        script.sees(0)

    heard = published_visits(broker, watch_model, seen)
    assert heard["status"] == ["offline", "online"]

    async def next_run():
        later = broker.watch()
        async with publishing(broker.url, ["porch"], None, (), print):
            await asyncio.to_thread(until, lambda: "offline" in later.get("specinf/node/porch/status", []))

    asyncio.run(next_run())


def test_a_gateways_nodes_are_divided_between_hosts_and_outlast_a_broker_restart(broker):
    names = ["barn", "gate", "pond", "shed", "yard"]
    with fleet(len(names), period_s=0.2) as nodes, ExitStack() as stack:
        ports = [f"{name}={port}" for name, port in zip(names, nodes.ports, strict=True)]
        gateway = stack.enter_context(running("forward", *ports, "--mqtt", broker.url))
        hosts = [stack.enter_context(running("listen", f"{broker.url}?share={k}/2")) for k in (1, 2)]

        def shares():
            return [{commit["node"] for commit in of_kind("commit", each.lines)} for each in hosts]

        until(lambda: set.union(*shares()) == set(names))
        before = shares()
        assert all(before) and not set.intersection(*before)

        broker.stop()
        for each, share in zip(hosts, before, strict=True):
            each.wait_for("gone", len(share))
        ids = [commit["id"] for each in hosts for commit in of_kind("commit", each.lines)]
        for each in hosts:
            each.lines.clear()
        broker.start()
        broker.watch()
        broker.client.publish("specinf/link/junk/status", b"\xff[", retain=True)
        until(lambda: shares() == before)
        ids += [commit["id"] for each in hosts for commit in of_kind("commit", each.lines)]
        assert len(ids) == len(set(ids))

        gateway.end(signal.SIGKILL)
        hosts[0].wait_for("gone", text="its gateway has gone")


def test_a_wrong_password_or_an_absent_broker_gets_one_line_without_the_password(broker):
    refused = host("listen", broker.url.replace(PASSWORD, "wrong-guess"))
    assert_refused(refused, "did not let us in")
    broker.stop()
    absent = host("listen", broker.url)
    assert_refused(absent, f"cannot reach the broker at mqtt://127.0.0.1:{broker.port}")
    assert "wrong-guess" not in refused.stderr and PASSWORD not in absent.stderr


@pytest.mark.parametrize(
    "url",
    [
        "me:secret@h",
        "mqtt:/me:secret@h",
        "mqtt://me:secret/x@h",
        "mqtt://me:12#secret@h",
        "mqtt://h?secret=1",
    ],
)
def test_a_mistyped_address_is_not_quoted(url):
    with pytest.raises(UserError) as refusal:
        BrokerAddress.parse(url)
    assert "secret" not in str(refusal.value)


def test_a_password_can_stay_off_the_command_line(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "p@ss/word")
    address = BrokerAddress.parse("mqtts://me@h/farm/cameras")
    assert (address.password, address.port, address.prefix) == ("p@ss/word", 8883, "farm/cameras")
    assert "p@ss" not in repr(address)


def test_tls_trusts_only_the_certificate_that_it_is_given(broker, tmp_path, need_program):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["req", "-x509", "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([need_program("openssl"), *request, "-keyout", key, "-out", certificate], check=True)
    broker.stop()
    broker.settings.write_text(f"{broker.settings.read_text()}certfile {certificate}\nkeyfile {key}\n")
    broker.start()
    url = broker.url.replace("mqtt:", "mqtts:")
    with fleet() as nodes:
        assert_refused(host("listen", *nodes.ports, "--mqtt", url), "certificate verify failed")
        assert host("listen", *nodes.ports, "--mqtt", f"{url}?ca={certificate}", "--count", 1).returncode == 0
