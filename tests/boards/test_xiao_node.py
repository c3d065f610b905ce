"""The XIAO's whole bundle, from boot through a visit, with a host in lockstep."""

import pytest

from specinf_host.events import Visit
from specinf_host.inputs.footage import Footage
from specinf_host.model import SHIPPED, Model
from specinf_tools.bench.board_measures import play
from support.emulator import need_emulator


@pytest.fixture(scope="module")
def run():
    need_emulator()
    views = [capture.view for capture in Footage(SHIPPED / "demo" / "lawn")]
    return play(Model.load("visitors"), views[:8], 1, 160, bthome=True)


def test_in_160_kb_of_heap_the_demonstration_makes_a_visit_that_starts_with_its_trigger(run):
    (visit,) = run.visits_ms
    told = [(1000 * now, report) for now, report in run.air.reports if 1000 * now >= visit.start]
    assert told[0][1].kind == "speculate" and told[0][0] < visit.start + 150
    visits = [(report.kind, report.label) for _, report in told if isinstance(report, Visit)]
    assert visits == [("arrive", "person"), ("leave", "person")]


def test_it_broadcasts_bthome_too(run):
    assert any(b"\x16\xd2\xfc" in advertisement for _, advertisement in run.air.advertisements)
