"""specinf-tools bench host."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from specinf_host.cli import json_option, print_json
from specinf_host.errors import UserError
from specinf_tools.bench import data_option

if TYPE_CHECKING:
    from specinf_tools.bench.fleet import Fleet, Rehearsed
    from specinf_tools.bench.host_load import LoadResult
    from specinf_tools.bench.watching_fleet import WatchingFleet

PARTS = ("start", "watching", "page", "large", "nodes", "features", "memory", "train")
FLEETS = (100, 200, 300, 400, 500, 600, 800, 1000)
PROMPT_MS = 50
WATCHING_FLEETS = (100, 300, 400, 500, 600, 800, 1000)
VISITS = 100_000
SCENES = 400  # several times what the host remembers, so that no frame is decoded for free

Row = tuple[str, str, dict[str, Any]]  # what was measured, the result for people, and the same as fields


@click.command("host")
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@data_option(
    "The reference data. Without it, nodes see the demonstration's photographs and nothing is trained.",
    required=False,
)
@click.option("--seconds", default=6.0, show_default=True, help="How long each load is timed.")
@click.option(
    "--events", default=1_000_000, type=click.IntRange(min=10), show_default=True, help="For memory."
)
@json_option
def command(parts: tuple[str, ...], data: Path | None, seconds: float, events: int, as_json: bool) -> None:
    """Time the real specinf-host from outside, and print a Markdown table. Run it on an idle machine."""
    if sys.platform != "linux":
        raise UserError("bench host reads /proc: run it on Linux")
    kernels = cache(partial(_rehearse, data))
    sys.setswitchinterval(0.0005)  # the nodes' threads and the one that reads the clock share an interpreter
    rows: dict[str, Callable[[], Iterator[Row]]] = {
        "start": lambda: _start(kernels()),
        "watching": lambda: _watching(data, seconds),
        "page": lambda: _page(VISITS),
        "large": lambda: _page(10 * VISITS, nodes=1000, labels=200),
        "nodes": lambda: _nodes(kernels(), seconds),
        "features": lambda: _features(kernels(), seconds),
        "memory": lambda: _memory(kernels(), events),
        "train": lambda: _train(data),
    }
    if not as_json:
        click.echo("| Measure | Result |\n|---|---|")
    for part in parts or PARTS:
        for measure, result, fields in rows[part]():
            if as_json:
                print_json({"measure": measure} | fields)
            else:
                click.echo(f"| {measure} | {result} |")


def _rehearse(data: Path | None) -> "Rehearsed":
    import numpy as np

    from specinf_host.inputs.images import read_images
    from specinf_host.model import SHIPPED, Model
    from specinf_tools.bench.fleet import Rehearsed

    model = Model.load("cifar10")
    path = data / "cifar10" / "test.npz" if data else SHIPPED / "demo" / "photographs"
    images = read_images([path], model.shape).pixels[:SCENES]
    shifted = [np.roll(images, divmod(shift, 5), (1, 2)) for shift in range(-(-SCENES // len(images)))]
    return Rehearsed(model, np.concatenate(shifted)[:SCENES])


def _start(kernels: "Rehearsed") -> Iterator[Row]:
    from specinf_tools.bench import host_load

    yield _timed("`--help`", host_load.command_s("--help"))
    yield _timed("`listen --help`", host_load.command_s("listen", "--help"))
    yield _timed("`listen` ready", host_load.ready_s(kernels))


def _watching(data: Path | None, seconds: float) -> Iterator[Row]:
    from specinf_host.model import SHIPPED, Model
    from specinf_tools.bench import host_load
    from specinf_tools.bench.watching_fleet import Rehearsal, WatchingFleet

    footage = data / "scenes" / "val" / "one_by_one.mp4" if data else SHIPPED / "demo" / "lawn"
    fleet_of = partial(WatchingFleet, Rehearsal.of(Model.load("visitors"), footage, SCENES))
    yield from _growing("watching nodes", WATCHING_FLEETS, fleet_of, seconds)
    with tempfile.TemporaryDirectory() as folder:
        load = host_load.load(fleet_of(FLEETS[0]), seconds, "--record", f"{folder}/record.db", "--view")
    yield _loaded(f"{FLEETS[0]} watching nodes, `--record --view`", load)


def _page(visits: int, **variety: int) -> Iterator[Row]:
    from specinf_host.model import Model
    from specinf_tools.bench import host_load, host_page

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "year.db")
        host_page.write_year(path, Model.load("visitors"), visits, **variety)
        ready_s, first_s, filtered_s = host_page.page_s(path, ["", "#visits?label=animal&node=gate"])
        yield _timed(f"`view` ready, {visits:,} visits", ready_s)
        yield _timed("The page's first visits", first_s)
        yield _timed("The same, by label and node", filtered_s)
        for option in ("--visits", "--csv"):
            taken_s = host_load.command_s("export", str(path), option, f"{folder}/{option}", repeats=1)
            yield _timed(f"`export {option}`, {visits:,} visits", taken_s)


def _nodes(kernels: "Rehearsed", seconds: float) -> Iterator[Row]:
    from specinf_tools.bench.fleet import Fleet

    return _growing("classifying nodes", FLEETS, lambda nodes: Fleet(kernels, nodes, 1), seconds)


def _growing(
    what: str, sizes: tuple[int, ...], fleet_of: Callable[[int], "Fleet | WatchingFleet"], seconds: float
) -> Iterator[Row]:
    from specinf_tools.bench import host_load

    most = 0
    for nodes in sizes:
        load = host_load.load(fleet_of(nodes), seconds)
        yield _loaded(f"{nodes:,} {what}", load)
        if load.p99_ms > PROMPT_MS or load.windows_per_s < 0.98 * nodes:
            break
        most = nodes
    yield f"Most {what} with 99 % inside {PROMPT_MS} ms", f"{most:,}", {"nodes": most}


def _features(kernels: "Rehearsed", seconds: float) -> Iterator[Row]:
    from specinf_host.outputs.records import Record
    from specinf_tools.bench import host_load
    from specinf_tools.bench.fleet import Fleet

    nodes = FLEETS[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "record.db")
        for options in (["--view"], ["--record", str(path)]):
            load = host_load.load(Fleet(kernels, nodes, 1), seconds, *options)
            yield _loaded(f"{nodes} classifying nodes, `{options[0]}`", load)
        with Record(path) as record:
            windows = sum(event.kind == "commit" for _, event in record.events())
        size = round(path.stat().st_size / windows)
        yield "A record with whole frames", f"{size:,} B a window", {"bytes": size}
        for options in (["--csv", f"{folder}/events.csv"], ["--frames", f"{folder}/frames"], ["--rerun"]):
            taken_s = host_load.command_s("export", str(path), *options, repeats=1)
            yield _timed(f"`export {options[0]}`, {windows:,} windows", taken_s)


def _memory(kernels: "Rehearsed", events: int) -> Iterator[Row]:
    from specinf_tools.bench import host_load

    sizes = host_load.resident_mb(kernels, events)
    result = f"{sizes[-1]:.1f} MB; it was {sizes[0]:.1f} MB after a tenth, and {sizes[4]:.1f} MB after half"
    yield f"Memory after {events:,} events", result, {"resident_mb": sizes}


def _train(data: Path | None) -> Iterator[Row]:
    from specinf_tools.bench import host_load

    if data:
        seconds, classes, accuracy = host_load.training(data / "actions" / "train.npz")
        result = f"{seconds:.0f} s; the node's last exit is right on {100 * accuracy:.0f} % of those held out"
        measure = f"`train`, {host_load.PHOTOGRAPHS} photographs of {classes} classes"
        yield measure, result, {"seconds": seconds, "accuracy": accuracy}


def _timed(measure: str, seconds: float) -> Row:
    return measure, f"{seconds:.2f} s", {"seconds": seconds}


def _loaded(measure: str, load: "LoadResult") -> Row:
    result = (
        f"median {load.median_ms:.1f} ms, 99 % inside {load.p99_ms:.1f} ms; {load.windows_per_s:.0f} windows "
        f"a second, {100 * load.layers_share:.0f} % with layers, on {100 * load.core_share:.0f} % of a core"
    )
    return measure, result, asdict(load)
