"""The page, in a real browser."""

import http.client
import json
import operator
import re
import signal
import subprocess
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from urllib.parse import urlsplit

import platformdirs
import pytest
from playwright.sync_api import expect, sync_playwright

from specinf_host import Record
from specinf_host.events import Event, Notice, Visit, iso_time
from specinf_host.messages import Booted, InView, Layer, Picture, Result, Subject
from specinf_host.outputs.records import Recorder
from specinf_host.outputs.view import Page
from specinf_host.outputs.view import nodes as nodes_module
from specinf_host.outputs.view import page as page_module
from specinf_host.outputs.view.server import open_server
from specinf_host.outputs.windows import CAPACITY, RecentWindows
from support.commands import command_line
from support.hosts import PATIENCE_S, assert_refused, fleet, host, rehearsed
from support.visiting import BOXES, OPTIONS, Script

MARKUP = "<img src=x onerror=document.title=1>"
NOON = 1_700_049_600  # 15 November 2023, in UTC
pytestmark = pytest.mark.xdist_group("view")
expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def browser(need_program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need_program("chromium"))


@contextmanager
def opened(browser, url, place="", **options):
    """The page, which must raise no error and ask nothing of any other server."""
    faults = []
    with closing(browser.new_page(timezone_id="UTC", locale="en-GB", **options)) as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "TypeError: Cannot" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url + place)
        yield page
        assert page.title() == "specinf"
    assert not faults


@contextmanager
def served(page):
    with open_server(page, 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.url
        finally:
            server.shutdown()


@contextmanager
def served_by(*arguments, after="http"):
    command = command_line("specinf-host", *arguments)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", next(line for line in process.stderr if after in line))[0], process
        finally:
            process.kill()


@pytest.fixture
def recorded(tmp_path, watch_model):
    """Three visits at each of two nodes, a day apart."""
    for node, start in (("porch", NOON), (MARKUP, NOON + 86400)):
        unix = partial(operator.add, start)
        with closing(Recorder(tmp_path / "r.db", OPTIONS, unix)) as recorder:
            Script(recorder, watch_model, node, unix).a_morning().ends()
    with Record(tmp_path / "r.db") as record, served(Page("record", record=record)) as url:
        yield url


def labels(page):
    return page.locator(".words b")


def test_it_opens_on_visits_which_can_be_filtered(browser, recorded):
    with opened(browser, recorded) as page:
        expect(labels(page)).to_have_text(["person", "animal", "person × 2"] * 2)
        expect(page.locator(".words").last).to_have_text("person × 212:00:1010 s · porch")
        expect(page.locator("#days h2").last).to_have_text(re.compile("Wednesday,? 15 November 2023"))
        expect(page.locator(".visit img").nth(1)).to_have_js_property("naturalWidth", 160)
        page.locator("#labels").get_by_text("animal").click()
        expect(labels(page)).to_have_text(["animal"] * 2)
        page.get_by_label("Node", exact=True).select_option(MARKUP)
        page.reload()
        expect(page.locator(".words small")).to_have_text([f"15 s · {MARKUP}"])
        page.get_by_label("Day").fill("2023-11-15")
        expect(page.locator("#no-visits")).to_have_text("No visit matches.")
        page.get_by_label("Node", exact=True).select_option("")
        expect(page.locator(".words small")).to_have_text(["15 s · porch"])


def test_one_click_corrects_a_visit_in_the_record(browser, recorded, tmp_path):
    with opened(browser, recorded) as page, Record(tmp_path / "r.db") as record:
        page.locator(".visit").first.get_by_label("Correct to vehicle").click()
        expect(labels(page).first).to_have_text("vehicle")
        assert [(visit.said, visit.corrected) for visit in record.visits("vehicle")] == [("person", True)]
        page.locator(".open").first.click()
        expect(page.locator("#visit-facts")).to_contain_text("The camera saidperson")
        page.get_by_label("Close").click()
        page.get_by_text("Undo").click()
        expect(labels(page).first).to_have_text("person")
        assert not record.visits("vehicle")


def test_a_phone_shows_it_whole_and_keys_alone_can_work_it(browser, recorded):
    with opened(browser, recorded, viewport={"width": 360, "height": 700}) as page:

        def fits():
            return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        expect(labels(page)).to_have_count(6)
        assert fits()
        for key in ("ArrowRight", "Enter", "ArrowRight"):
            page.keyboard.press(key)
        expect(page.locator("#visit-title")).to_have_text("animal")
        page.keyboard.press("4")
        expect(page.locator("#visit-title")).to_have_text("nothing")
        page.get_by_label("Another label").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator("#visit-title")).to_have_text(MARKUP)
        page.reload()
        expect(page.locator("#visit")).to_be_visible()
        page.get_by_text("How it was decided").press("Enter")
        expect(page.locator("#totals")).to_contain_text("1 window")
        expect(page.locator("#title")).to_contain_text("12:00:15")
        expect(page.locator("#frame")).to_have_js_property("naturalWidth", 32)
        assert fits()


def test_older_visits_come_as_the_page_is_scrolled(browser, watch_model):
    state = Page("replay", midnight=-8 * 3600)
    script = Script(state, watch_model)
    for minute in range(60):
        script.sees(60 * minute, "person")
        script.sees(60 * minute + 5)
    with served(state) as url, opened(browser, url) as page:
        expect(labels(page)).to_have_count(48)
        page.locator(".visit").last.scroll_into_view_if_needed()
        expect(labels(page)).to_have_count(60)
        expect(page.locator("#days h2")).to_have_text("Day 1")
        expect(page.locator(".words time").last).to_have_text("08:00:00")


def test_the_live_view_draws_boxes_only_while_the_node_is_there(browser, watch_model, monkeypatch):
    monkeypatch.setattr(nodes_module, "REGION_SHOWN_S", PATIENCE_S)
    state = Page("live", lambda now: time.time())
    script = Script(state, watch_model, unix=lambda now: time.time())
    state.event(Notice("porch", "hello", "", {"zones": [(0, 0, 1, 0.1)]}), 0)
    script.sees(0, "person", colour="red")
    with served(state) as url, opened(browser, url, "#live") as page:

        def soon(selector):
            give_up = time.monotonic() + PATIENCE_S
            while not page.locator(selector).count():
                assert time.monotonic() < give_up, selector
                state.beat({})
                page.wait_for_timeout(50)

        soon("#boxes .subject")
        expect(page.locator("#view")).to_have_js_property("naturalWidth", 160)
        expect(page.locator("#boxes .zone")).to_have_count(1)
        stage, box = (page.locator(each).bounding_box() for each in ("#stage", "#boxes .subject"))
        place = [(box["x"] - stage["x"]) / stage["width"], box["height"] / stage["height"]]
        assert place == pytest.approx([BOXES["person"][0], BOXES["person"][3]], abs=0.01)
        assert state.beat({}) == ["porch"]
        script.examines(0, BOXES["animal"])
        script.sees(0, "person", colour="blue")
        assert [region["box"] for region in state.live("porch")["regions"]] == [BOXES["animal"]]
        page.mouse.move(stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 4)
        page.mouse.down()
        page.mouse.move(stage["x"] + stage["width"] + 9, stage["y"] + stage["height"] / 2)
        page.mouse.up()
        expect(page.locator("#zone")).to_contain_text("--ignore 0.5,0.25,0.5,0.25")

        state.event(Notice("porch", "gone", "silent"), 0)
        state.event(Event("b-9", 9, "porch", "commit", "person", 1, 1, 0, 9, 5, None, "deadline"), 0)
        soon("#nodes .bad")
        expect(page.locator("#boxes .subject")).to_have_count(0)
        expect(page.locator("#nodes small")).to_contain_text("gone · heard")
        expect(page.locator(".good")).to_have_count(0)


def test_boxes_lie_where_a_fresh_picture_shows_their_subjects(watch_model):
    node = nodes_module.NodeState("porch", classes=watch_model.classes)
    for now, left in ((100, 0.1), (101, 0.5)):
        node.take_message(InView("", (Subject(1, 1, 0.9, (left, 0, 0.2, 0.2)),), 0), now)
    node.take_message(Picture("", 1.1, b""), 101.1)
    assert [node.boxes(now)["subjects"][0]["box"][0] for now in (102, 200)] == [0.1, 0.5]


@pytest.fixture
def staged():
    """A replay's windows. The first is rolled back at its second layer, which came with its third."""
    kernels = rehearsed()
    level = kernels.DEFAULT_LEVEL
    state = Page("replay", midnight=0)

    def say(window, kind, label, size, now, reason=None, exit=2, confidence=0.7):
        state.event(
            Event(f"b-{window}", window, MARKUP, kind, label, confidence, exit, level, size, 5, 2.87, reason),
            now,
        )

    state.model(MARKUP, kernels.model, 0)
    state.message(MARKUP, Booted("b"), 0)
    state.event(Notice(MARKUP, "log", MARKUP), 0)
    state.event(Notice(MARKUP, "loss", "", {"corrupt": 3, "foreign": 0}), 0)
    state.event(Notice(MARKUP, "alignment", "", {"offset_ms": -120.4}), 0)
    state.message(MARKUP, Result(0, 3, 0.7, 2, level, 2.87, 0, 0, True, 9), 1)
    say(0, "speculate", "cat", 9, 1)
    for index in range(3):
        state.message(MARKUP, Layer(0, level, index, kernels.layer(level, index), 20), 3)
    say(0, "rollback", "dog", 49, 3)
    say(0, "commit", "dog", 69, 3, "confident")
    say(1, "commit", "unknown", 9, 5, "confident", exit=0, confidence=0)
    say(2, "speculate", "cat", 9, 9)
    say(3, "speculate", MARKUP, 9, 40_000)
    with served(state) as url:
        yield url


def test_it_steps_through_a_windows_life_and_keeps_names_as_text(browser, staged):
    with opened(browser, staged) as page:
        expect(page.locator("#label")).to_have_text(MARKUP)
        expect(page.locator("#notices")).to_contain_text(MARKUP)
        expect(page.locator("#facts dd")).to_have_text(
            ["2.87 V", "2", re.compile(r"\d"), "5 ms", "3 corrupt", "-120 ms"]
        )

        page.get_by_role("button", name="Next rollback").click()
        expect(page.locator("#verdict")).to_have_text("70 %, committed: confident")
        pictures = set()
        for layer, (label, verdict) in enumerate([("cat", "speculative"), ("dog", "rolled back")]):
            page.locator("#layers button").nth(layer).click()
            expect(page.locator("#answer")).to_have_text(f"{label}70 %, {verdict}")
            expect(page.locator("#frame")).to_have_js_property("naturalWidth", 32)
            pictures.add(page.request.get(staged + page.locator("#frame").get_attribute("src")).body())
        assert len(pictures) == 2
        page.reload()
        expect(page.locator("#answer")).to_have_text("dog70 %, rolled back")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#answer.blank #label")).to_have_text("blank frame")


def test_latest_releases_a_held_layer(browser, watch_model):
    state = Page("replay", midnight=0)
    Script(state, watch_model).examines(1, BOXES["person"])
    with served(state) as url, opened(browser, url, "#windows") as page:
        page.locator("#layers button").first.click()
        expect(page.locator("#frame-caption")).to_contain_text("layer 1 of")
        page.keyboard.press("End")
        expect(page.locator("#frame-caption")).to_have_text(re.compile(r"layer (\d+) of \1"))


def test_the_chart_draws_no_voltage_through_a_night_and_has_a_hover(browser, staged):
    with opened(browser, staged, color_scheme="dark") as page:
        page.locator("#chart").hover(position={"x": 60, "y": 40})
        expect(page.locator("#hover")).to_have_text("Day 1, 00:00:08 · cat · 2.87 V · exit 2")
        is_voltage_at = """(share) => {
            const chart = document.getElementById("chart");
            const { data } = chart.getContext("2d").getImageData(44 + share * chart.width, 0, 12, 85);
            return data.some((red, at) => at % 4 === 0 && red > 200 && data[at + 2] < 150);
        }"""
        assert [page.evaluate(is_voltage_at, share) for share in (0, 0.3)] == [True, False]


def test_a_finished_replay_with_no_answers_says_so(browser):
    state = Page("replay", midnight=0)
    state.finished = True
    with served(state) as url, opened(browser, url) as page:
        expect(page.locator("#no-windows")).to_have_text("The node gave no answer.")


def commit(node, number):
    return Event(f"{node}-{number}", number, node, "commit", "cat", 1, 1, 0, 9, 5, None, "confident")


def test_it_says_when_it_holds_no_more_windows(browser):
    state = Page("replay", midnight=0)
    state.model("busy", rehearsed().model, 0)
    for number in range(CAPACITY):
        state.event(commit("busy", number), number)
    with served(state) as url, opened(browser, url) as page:
        expect(page.locator("#totals")).to_have_text("10,000 windows of cifar10, 0 rolled back.")
        state.event(commit("busy", CAPACITY), CAPACITY)
        expect(page.locator("#totals")).to_have_text(
            re.compile("10,000 windows.*Earlier windows are not shown")
        )


def test_a_record_says_why_it_shows_no_window_of_a_node_that_spoke_long_ago(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "CAPACITY", 5)
    with closing(Recorder(tmp_path / "r.db", OPTIONS)) as recorder:
        for node in ("quiet", "busy"):
            recorder.model(node, rehearsed().model, 0)
            for number in range(6):
                recorder.event(commit(node, number), number)
    with Record(tmp_path / "r.db") as record, served(Page("record", record=record)) as url:  # noqa: SIM117
        with opened(browser, url, "#windows?node=quiet") as page:
            expect(page.locator("#no-windows")).to_contain_text("the page holds 5 for all nodes")


def test_many_labels_leave_room_for_the_visits(browser, watch_model):
    state = Page("replay", midnight=0)
    state.model("feeder", watch_model, 0)
    for number in range(40):
        state.event(Visit("arrive", f"v{number}", "feeder", f"bird {number:02}", iso_time(number), 1), 0)
    with (
        served(state) as url,
        opened(browser, url, "#visits", viewport={"width": 360, "height": 700}) as page,
    ):
        expect(page.locator(".visit").first).to_be_in_viewport()
        page.get_by_label("Other labels").select_option("bird 33")
        expect(labels(page)).to_have_text(["bird 33"])
        page.locator(".open").click()
        expect(page.locator("#visit-labels button")).to_have_count(9)
        expect(page.locator("#all-labels option")).to_have_count(40 + 3 - 8)


def test_a_busy_node_pushes_out_no_window_of_a_quiet_one():
    forgotten = []
    windows = RecentWindows(10, forgotten.append)
    for node, count in (("quiet", 2), ("busy", 50), ("late", 1)):
        windows.model(node, rehearsed().model, 0)
        for number in range(count):
            windows.event(commit(node, number), 0)
    assert {node: len(held) for node, held in windows.of_node.items()} == {"quiet": 2, "busy": 7, "late": 1}
    assert [window.id for window in forgotten] == [f"busy-{number}" for number in range(43)]


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "SECRET/status", {"Host": "localhost:9000"}, 200),
        ("GET", "/status", {}, 403),
        ("GET", "/", {}, 403),
        ("GET", "/0123456789abcdef0123456789abcdef/visits", {}, 403),
        ("GET", "SECRET/status", {"Host": "example.test"}, 403),
        ("GET", "SECRET/", {"Host": "127.0.0.1.example.test"}, 403),
        ("GET", "SECRET/visits", {"Origin": "http://example.test"}, 403),
        ("GET", "SECRET/../server.py", {}, 404),
        ("GET", "SECRET/windows?node=porch&since=x", {}, 404),
        ("GET", "SECRET/frame.png?node=porch&window=9&layers=1", {}, 404),
        ("POST", "SECRET/correction", JSON, 409),  # it got as far as finding no such visit
        ("POST", "/correction", JSON, 403),
        ("POST", "SECRET/correction", {"Content-Type": "text/plain"}, 403),
        ("POST", "SECRET/correction", JSON | {"Origin": "http://localhost:1"}, 403),
        ("OPTIONS", "SECRET/correction", {}, 501),
    ],
)
def test_it_is_served_only_to_this_machine_and_with_the_secret(method, path, headers, status):
    with served(Page("live")) as url, closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        assert urlsplit(url).hostname == "127.0.0.1"
        body = json.dumps({"visit": "none", "label": "cat"}).encode() if method == "POST" else None
        connection.request(method, path.replace("SECRET/", urlsplit(url).path), body, headers)
        assert connection.getresponse().status == status


def test_an_open_tab_notices_a_suspended_host_and_recovers_when_another_starts(browser):
    with fleet(nodes=2, period_s=1) as nodes, ExitStack() as first:
        url, process = first.enter_context(served_by("listen", *nodes.ports, "--view"))
        with opened(browser, url) as page:
            expect(page.locator("#status.good")).to_have_text("live")
            page.locator("#nodes button").nth(1).click()
            expect(page.locator("#title")).to_contain_text(nodes.ports[1])
            expect(page.locator("#frame-caption")).to_have_text(re.compile(r"layer (\d+) of \1"))
            process.send_signal(signal.SIGSTOP)
            expect(page.locator("#status.bad")).to_have_text(re.compile(r"host last heard \d+ s ago"))
            expect(page.locator(".good")).to_have_count(0)
            first.close()
            with served_by("listen", f"shed={nodes.ports[0]}", "--view") as (again, _):
                assert again == url
                expect(page.locator("#status.good")).to_have_text("live")
                expect(page.locator("#title")).to_contain_text("shed")
    assert (platformdirs.user_config_path("specinf") / "view.json").stat().st_mode & 0o077 == 0


def test_a_record_of_a_node_that_does_not_watch_opens_on_its_windows(browser, tmp_path):
    with fleet() as nodes:
        host("listen", *nodes.ports, "--count", 6, "--record", tmp_path / "r.db")
    with served_by("view", tmp_path / "r.db") as (url, _), opened(browser, url) as page:
        expect(page.locator("#totals")).to_contain_text("6 windows")
        expect(page.locator("#status")).to_have_text("r.db")
        page.keyboard.press("End")
        expect(page.locator("#title")).to_contain_text("window 5")
        page.keyboard.press("ArrowLeft")
        expect(page.locator("#title")).to_contain_text("window 4")
        expect(page.locator("#frame")).to_have_js_property("naturalWidth", 32)
        assert_refused(host("view", tmp_path / "r.db", "--view-port", urlsplit(url).port), "--view-port")


def test_a_replay_opens_on_a_rollback_by_its_traces_clock(browser, tmp_path):
    (tmp_path / "office.csv").write_text("time,light (W/m2)\n08:00,500\n08:30,600\n")
    arguments = "replay", tmp_path / "office.csv", "--model", "cifar10", "--period", 30, "--summary", "--view"
    with served_by(*arguments, after="stays up") as (url, _), opened(browser, url) as page:
        expect(page.locator("#life .rollback").first).to_be_visible()
        expect(page.locator("#title")).to_contain_text("Day 1, 08:")
        expect(page.locator("#facts dd").first).to_have_text(re.compile(r"\d\.\d\d V"))
