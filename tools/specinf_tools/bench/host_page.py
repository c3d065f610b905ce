"""Times the page in a real browser, on a record with a year of visits."""

import io
import re
import shutil
import statistics
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from specinf_host.codec import Codec
from specinf_host.errors import UserError
from specinf_host.events import Photo, Visit, iso_time
from specinf_host.fusion.options import Options
from specinf_host.model import Model
from specinf_host.outputs.records import Recorder
from specinf_host.visits.pictures import Decoding
from specinf_tools.bench.host_load import HOST, REPEATS

YEAR_S = 365 * 86400
NODES = ("feeder", "gate", "hall")
SHOWN = "() => document.querySelector('.visit img')?.naturalWidth"


def write_year(path: Path, model: Model, visits: int) -> None:
    """Evenly spread visits, each with a picture of about the size that a node's comes to."""
    noise = np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8)
    jpeg = io.BytesIO()
    Image.fromarray(noise).resize((160, 120)).save(jpeg, "JPEG")
    picture, start = Decoding(jpeg.getvalue(), Codec.load(model)), time.time() - YEAR_S
    with closing(Recorder(path, Options())) as recorder:
        recorder.database.execute("PRAGMA synchronous = OFF")
        for node in NODES:
            recorder.model(node, model, start)
        for number in range(visits):
            id, now = f"year-{number}", start + number * YEAR_S / visits
            node, label = (
                NODES[number % len(NODES)],
                model.classes[1 + number // 7 % (len(model.classes) - 1)],
            )
            recorder.event(Visit("arrive", id, node, label, iso_time(now), 1), now)
            recorder.photo(Photo(id, node, label, iso_time(now), picture), now)
            recorder.event(Visit("leave", id, node, label, iso_time(now + 20), 1), now + 50)


def page_s(path: Path, places: list[str], repeats: int = REPEATS) -> list[float]:
    """Median times: until `view` prints its address, and until a new tab shows each place's first picture."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium:
        raise UserError("the page is timed in Chromium: install it")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium)) as browser,
    ):

        def shown_s(url: str) -> float:
            with closing(browser.new_page()) as tab:
                tab.goto(url, wait_until="commit")
                tab.wait_for_function(SHOWN)
                return tab.evaluate("performance.now()") / 1000

        def once() -> list[float]:
            start_s = time.monotonic()
            with subprocess.Popen([HOST, "view", path], stderr=subprocess.PIPE, text=True) as view:
                try:
                    line = view.stderr.readline() if view.stderr else ""
                    if not (url := re.search(r"http://\S+", line)):
                        raise UserError(f"view stopped: {line}")
                    return [time.monotonic() - start_s, *(shown_s(url[0] + place) for place in places)]
                finally:
                    view.terminate()

        return [statistics.median(times) for times in zip(*(once() for _ in range(repeats)), strict=True)]
