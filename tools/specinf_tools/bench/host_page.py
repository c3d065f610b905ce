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
from specinf_host.outputs.records.format import ADD_ROW, encode
from specinf_host.outputs.records.visits import VisitTable
from specinf_host.visits.pictures import Decoding
from specinf_tools.bench.host_load import HOST, REPEATS

YEAR_S = 365 * 86400
NODES = ("feeder", "gate", "hall")
SHOWN = "() => document.querySelector('.visit img')?.naturalWidth"


def write_year(
    path: Path, model: Model, visits: int, nodes: int = 3, labels: int = 3, pictures: int = 100_000
) -> None:
    """Evenly spread visits. The last have pictures, of about the size that a node's come to."""
    noise = np.random.default_rng(0).integers(256, size=(15, 20, 3), dtype=np.uint8)
    jpeg = io.BytesIO()
    Image.fromarray(noise).resize((160, 120)).save(jpeg, "JPEG")
    picture, start = Decoding(jpeg.getvalue(), Codec.load(model)), time.time() - YEAR_S
    node_names = [*NODES, *(f"post {number}" for number in range(nodes))][:nodes]
    label_names = [*model.classes[1:], *(f"species {number}" for number in range(labels))][:labels]
    with closing(Recorder(path, Options())) as recorder:
        for node in node_names:
            recorder.model(node, model, start)
        table = VisitTable(recorder.database)
        with recorder.transaction():  # one for all, where a listener would make three for each
            for number in range(visits):
                id, now = f"year-{number:07}", start + number * YEAR_S / visits
                is_common = number % 11 < 5  # then it is of one of the first three
                node = node_names[number % (len(NODES) if is_common else nodes)]
                label = label_names[number // 7 % (len(NODES) if is_common else labels)]
                arrive = Visit("arrive", id, node, label, iso_time(now), 1)
                for visit in (arrive, Visit("leave", id, node, label, iso_time(now + 20), 1)):
                    table.event(visit, now)
                    recorder.database.execute(ADD_ROW, [1, now - start, now, node, *encode(visit)])
                if number >= visits - pictures:
                    table.photo(Photo(id, node, label, arrive.time, picture), now)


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
