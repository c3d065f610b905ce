import sys
from types import SimpleNamespace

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


def _answer(main, **others):
    sources = {"main": main, "lib": "LIMIT = 1\nTABLE = [1]\ndef work(size): return size", **others}
    linked = link(sources, "main", ["rare"], ["answer"])
    scope = {"micropython": SimpleNamespace(asm_thumb=lambda function: function)}
    exec(linked["main"], scope)
    return scope["answer"]()


@pytest.mark.parametrize(
    ("main", "others", "answer"),
    [
        ("calls = []\nfor _ in range(2): calls.append(1)\ndef answer(): return calls", {}, [1, 1]),
        ("calls = []\n_ = calls.append(1)\ndef answer(): return calls", {}, [1]),
        ("from lib import work\ndef answer(): return work(**{'size': 1})", {}, 1),
        ("class A:\n def f(self): pass\ndef answer(): return hasattr(A, 'f')", {}, True),
        ("class A:\n def f(self): pass\ndef answer(): return len(vars(A)) > len(vars(B))\nclass B: pass",
         {"rare": "def check(a): a.f()"}, True),
        ("from other import f as g\n@micropython.asm_thumb\ndef f(): return 1\ndef answer(): return f(), g()",
         {"other": "@micropython.asm_thumb\ndef f(): return 2"}, (1, 2)),
    ],
)  # fmt: skip
def test_nothing_that_matters_is_lost(main, others, answer):
    assert _answer(main, **others) == answer


@pytest.mark.parametrize(
    ("main", "others"),
    [
        ("SIZE = 1\nSIZE += 1", {}),
        ("from lib import LIMIT\nLIMIT = 2", {}),
        ("def work(): pass\ndef answer():\n from lib import work", {}),
        ("count = 0\ndef answer():\n global count\n count = 1", {}),
        ("import lib\ndef answer(): lib.LIMIT = 2", {}),
        ("import lib\ndef answer(): return lib.missing", {}),
        ("from lib import missing\ndef answer(): return missing", {}),
        ("import lib\ndef answer(): return lib", {}),
        ("import a.b", {"a.b": ""}),
        ("from lib import *", {}),
        ("from . import lib", {}),
        ("try:\n from math import floor\nexcept ImportError: pass", {}),
        ("from lib import TABLE\nclass A:\n TABLE = TABLE", {}),
        ("def answer(a, name): return getattr(a, name)", {}),
        ("import lib", {"rare": "from lib import TABLE\ndef f(): return TABLE"}),
    ],
)
def test_what_it_would_change_is_refused(main, others):
    with pytest.raises(ValueError, match="cannot be linked"):
        _answer(main, **others)
