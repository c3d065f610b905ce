import sys

import pytest

from specinf_tools.flashing.linking import link

SOURCES = {
    "shop.prices": """
from math import floor
TYPE_CHECKING = False
if TYPE_CHECKING:
    from nowhere import Thing
DISCOUNT = const(-2)
LOW, HIGH = 1, 1 << 31
_TABLE = [3, 4]
def total(values, scale=DISCOUNT**2, *, start=0):
    return start + floor(sum(scale * values for values in values)) + (lambda scale: scale)(_TABLE[0])
def max(first, second):
    return first - second
def forgotten():
    return also_forgotten()
def also_forgotten(): pass
""",
    "shop.till": """
from math import floor
from shop import prices
from shop.prices import HIGH as TOP
_TABLE = [10]
class Till:
    TOP = 5
    HALF = TOP // 2
    def __len__(self):
        return self.HALF
    def total(self, total):
        return prices.total([total], start=_TABLE[0]), prices.max(floor(5.5), second=2), max(1, TOP)
    def for_tools(self): return 1
    def unasked(self): pass
""",
    "shop.rare": "from shop.prices import LOW\ndef total(): return LOW",
    "shop.start": """
def answer():
    from shop.till import Till
    return len(Till()), Till().total(2)
def seldom():
    from shop.rare import total
    return total()
""",
}


@pytest.fixture(scope="module")
def linked():
    return link(SOURCES, "shop.start", ["shop.rare"], ["answer", "seldom", "for_tools"])


def test_linked_modules_compute_what_they_did_apart(linked, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.const", lambda number: number, raising=False)
    answers = []
    for version, sources in enumerate((SOURCES, linked)):
        (tmp_path / f"{version}/shop").mkdir(parents=True)
        for module, source in sources.items():
            (tmp_path / f"{version}/{module.replace('.', '/')}.py").write_text(source)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(tmp_path / f"{version}")
            start = __import__("shop.start").start
            answers.append((start.answer(), start.seldom()))
        for module in ("shop", *SOURCES):
            sys.modules.pop(module, None)
    assert answers == [((2, (21, 3, 1 << 31)), 1)] * 2


def test_they_keep_only_the_names_that_are_needed(linked):
    assert set(linked) == {"shop.start", "shop.rare"} and "for_tools" in linked["shop.start"]
    gone = ("values", "first", "Thing", "DISCOUNT", "HIGH", "forgotten", "unasked", "prices")
    assert not [name for name in gone if name in "".join(linked.values())]
    assert linked["shop.start"].count("import floor") == 1
