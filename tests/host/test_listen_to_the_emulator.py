"""The real command, and the real firmware on the emulated Cortex-M4."""

from specinf_host import Event
from specinf_host.images import read_images
from specinf_host.model import SHIPPED, Model
from specinf_tools.emulator.node import start_node
from support.emulator import need_emulator
from support.hosts import host, json_lines, of_kind, windows_of
from support.toy_fusion import check_lives


def test_photographs_are_committed_in_order_and_some_after_more_layers():
    need_emulator()
    model = Model.load("cifar10")
    images = read_images([SHIPPED / "demo" / "photographs"], model.shape)
    with start_node(model, images.pixels, period_s=0.1) as board:
        lines = json_lines(host("listen", board.port, "--count", len(images.labels), "--json").stdout)
    check_lives([Event(**line) for line in windows_of(lines)])
    commits = of_kind("commit", lines)
    assert [commit["window"] for commit in commits] == list(range(len(images.labels)))
    assert sum(commit["label"] == images.labels[commit["window"]] for commit in commits) >= 15
    assert any(c["bytes"] > s["bytes"] for s, c in zip(of_kind("speculate", lines), commits, strict=True))
