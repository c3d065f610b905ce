import re
import tracemalloc
from pathlib import Path

import pytest

from support.fault_run import FAULTS, FaultRun, product_bytes
from support.visit_run import VisitRun
from support.world import KEY, Faults

HARSH = Faults(loss=0.15, corruption=0.15, duplication=0.15, noise=0.1, stall=0.01, brown_out=0.0003)


@pytest.mark.parametrize(
    ("faults", "key"), [(FAULTS, KEY), (HARSH, None)], ids=["usual, private", "harsh, plain"]
)
def test_no_fault_gives_a_wrong_or_double_commit(faults, key):
    tally = FaultRun(seed=1, key=key, faults=faults).play(3000)
    assert tally["committed"] > 1500
    assert all(tally[name] for name in ("brown-outs", "corrupt", "foreign", "lost", "committed as energy"))
    assert tally["hosts"] > 2


@pytest.mark.parametrize("radio", [{}, {"key": KEY, "broadcasts": True}], ids=["serial", "radio"])
def test_with_a_store_only_a_loss_of_power_or_of_a_host_loses_a_result(radio):
    tally = FaultRun(seed=2, blocks=16, **radio).play(2000)
    assert tally["brown-outs"] and tally["hosts"] > 2 and not tally["lost"]
    assert tally["uncommitted"] == tally["uncommitted, in RAM that was lost"] < 100


@pytest.mark.parametrize("radio", [False, True], ids=["serial", "radio"])
def test_no_fault_loses_doubles_or_mistimes_a_stored_visit(radio):
    tally = VisitRun(FAULTS, seed=2, radio=radio).play(3000)
    assert tally["changes stored"] > 100 and not tally["changes stored, and given up by a full store"]
    assert all(tally[name] for name in ("losses of power", "triggers", "weeks without a host", "pictures"))
    assert not tally["pictures stored, and never shown"]
    assert tally["pictures that found no visit"] < tally["hosts"]  # which here have no record to remind them
    assert bool(tally["broadcasts"]) == radio


def test_memory_is_bounded():
    run = FaultRun(faults=Faults(0.03, 0.03, 0.03, 0.02, 0.003, 0.05), restarts=False).start_host()
    tracemalloc.start()
    try:
        run.run(400)
        early = product_bytes()
        run.run(1200)
        assert product_bytes() - early < 1000
    finally:
        tracemalloc.stop()


def test_every_test_that_the_manual_names_for_a_fault_exists():
    tests = Path(__file__).parents[1]
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (tests.parent / "docs" / "faults.md").read_text())
    assert named
    assert [name for path, name in named if f"def {name}(" not in (tests / path).read_text()] == []
