import stat

import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_host.links.keys import key_for, key_path
from specinf_host.messages import Layer, Progress, Result
from specinf_host.model import Model
from specinf_tools.emulator.node import start_node
from specinf_tools.flashing.bundle import START_NODE, Setup, bundle_files, write_bundle
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.memory import emulated_heap_bytes
from support.boards import FACTS, start_board
from support.commands import refusal, run
from support.emulator import need_emulator
from support.listening import BareHost

MY_BOARD = """\
from specinf_boards.openmv import OpenMvBoard


class Board(OpenMvBoard):
    MACHINE = "Mine"
    HEAP_KB = (512,)
    DISK_KB = 1024
    HAS_BLE = False
    LARGEST_SIDE = 240
"""


def setup_for(name, model, **choices):
    return Setup(Driver.load(name), model, **choices)


@pytest.mark.parametrize("name", FACTS)
def test_the_shipped_model_runs_in_each_boards_heap_and_fits_its_disk_or_asks_for_a_card(name):
    model = Model.load("cifar10")
    with start_board(name, model, main=False) as board:
        board.run("from specinf_boards.assembly import *")
        board.write(b"make_node(make_board()).run()\x04")
        host = BareHost(model, layers=3).listen(board.port, lambda host: len(host.of(Layer)) == 3)
    assert host.of(Result)[0].exit >= 1
    size = sum(map(len, bundle_files(setup_for(name, model)).values()))
    assert setup_for(name, model).needs_card() == (size > 1024 * Driver.load(name).constants["DISK_KB"])


@pytest.mark.parametrize("name", ["cifar10", "words"])
def test_the_estimate_of_the_heap_is_enough(name):
    need_emulator()
    model = Model.load(name)
    frames = np.zeros((30, *model.shape), np.uint8)
    with start_node(model, frames, heap_bytes=emulated_heap_bytes(model)) as board:
        host = BareHost(model).listen(board.port, lambda host: host.of(Result | Progress) or host.log())
    assert not host.log()


def test_a_bundle_is_native_code_for_armv7m_and_holds_only_what_it_needs(small_model):
    files = bundle_files(setup_for("openmv-h7-plus", small_model))
    assert list(files)[-1] == "main.py"
    assert files["specinf_model.mpy"][:3] == bytes([ord("M"), 6, 5 << 2 | 3])
    drivers = {name.split("/")[-1] for name in files if name.startswith("specinf_boards/")}
    assert drivers == {f"{name}.mpy" for name in ("assembly", "averaging", "base", "openmv", "usb")}


def test_a_new_board_is_one_file(small_model, tmp_path):
    (tmp_path / "my_board.py").write_text(MY_BOARD)
    done = run(
        "specinf-tools", "bundle", "--board", "my_board.py", "--model", small_model.folder, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert {"specinf_driver.mpy", "openmv.mpy"} <= {path.name for path in tmp_path.glob("bundle/**/*")}
    with pytest.raises(UserError, match="--profile"):
        setup_for(str(tmp_path / "my_board.py"), small_model, capacitor_f=1).settings()


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


MINE = {
    "notes.txt": b"1",
    "specinf_notes.txt": b"2",
    "specinf_data/a.csv": b"3",
    "specinf_boards/mine.py": b"4",
}


def lay_out(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_a_bundle_replaces_an_earlier_one_and_nothing_else(small_model, tmp_path):
    write_bundle(bundle_files(setup_for("pico2-w", small_model)), tmp_path)
    lay_out(MINE, tmp_path)
    files = bundle_files(setup_for("openmv-h7", small_model, romfs=True))
    write_bundle(files, tmp_path)
    assert contents(tmp_path) == files | MINE and not (tmp_path / "specinf_node").exists()


@pytest.mark.parametrize("edited", ["main.py", "specinf_settings.py", "specinf_boards/base.mpy"])
@pytest.mark.parametrize("has_bundle", [True, False])
def test_an_edited_file_stops_a_bundle_before_it_changes_anything(small_model, tmp_path, edited, has_bundle):
    if has_bundle:
        write_bundle(bundle_files(setup_for("pico2-w", small_model)), tmp_path)
    lay_out({edited: b"mine"}, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=f"{edited} is yours"):
        write_bundle(bundle_files(setup_for("openmv-ae3", small_model)), tmp_path)
    assert contents(tmp_path) == before


def test_a_bundle_from_before_there_were_lists_is_replaced_but_not_its_edited_main(small_model, tmp_path):
    old = {
        "specinf_settings.py": b"FORMAT = 1",
        "specinf_boards/assembly.mpy": b"M",
        "specinf_node/gate.mpy": b"M",
    }
    lay_out(old | MINE | {"main.py": b"edited"}, tmp_path)
    files = bundle_files(setup_for("openmv-h7", small_model))
    with pytest.raises(UserError, match=r"main\.py is yours"):
        write_bundle(files, tmp_path)
    (tmp_path / "main.py").unlink()
    write_bundle(files, tmp_path)
    assert contents(tmp_path) == files | MINE


def test_each_ble_node_gets_a_key_that_only_its_owner_can_read(small_model, tmp_path):
    for name in ("porch", "shed"):
        write_bundle(bundle_files(setup_for("pico2-w", small_model, ble_name=name)), tmp_path / name)
    key = key_for("ble://porch")
    assert len(key) == 16 and key != key_for("ble://shed") and key_for("/dev/ttyACM0") is None
    assert setup_for("pico2-w", small_model, ble_name="porch").settings()["KEY"] == key
    for path in (key_path("porch"), tmp_path / "porch" / "specinf_settings.py"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_missing_or_damaged_key_is_explained():
    with pytest.raises(UserError, match="flash --ble porch"):
        key_for("ble://porch")
    key_path("porch").parent.mkdir(parents=True)
    key_path("porch").write_bytes(b"\xef\xbb\xbf" + b"AB" * 16 + b"\r\n")
    assert key_for("ble://porch") == b"\xab" * 16
    key_path("porch").write_text("abc")
    with pytest.raises(UserError, match="hexadecimal"):
        key_for("ble://porch")


@pytest.mark.parametrize(
    ("board", "choices", "complaint"),
    [
        ("openmv-h7", {"ble_name": "porch"}, "has no BLE"),
        ("pico2-w", {"ble_name": "../porch"}, "cannot name a BLE node"),
        ("pico2-w", {"ble_name": ""}, "cannot name a BLE node"),
        ("pico2-w", {"capacitor_f": 0}, "out of range"),
        ("pico2-w", {"period_s": float("nan")}, "out of range"),
        ("pico2-w", {"profile": "reference"}, "--capacitor"),
        ("pico2-w", {"sensor": "microphone", "ble_name": "porch"}, "more than BLE carries"),
        ("pico2-w", {"sensor": "imu", "capacitor_f": 1}, "steady power"),
        ("openmv-h7", {"sensor": "microphone"}, "no bus"),
        ("pico2-w", {"trigger": "GP15"}, "--trigger is for a node that watches"),
        ("pico2-w", {"rotate": 90}, "--rotate is for a node that watches"),
    ],
)
def test_choices_that_cannot_work_are_refused(small_model, board, choices, complaint):
    with pytest.raises(UserError, match=complaint):
        bundle_files(setup_for(board, None if "sensor" in choices else small_model, **choices))


@pytest.mark.parametrize(
    ("board", "choices", "complaint"),
    [
        ("xiao-nrf52840", {"trigger": "D2"}, "give D1"),
        ("openmv-rt1062", {"trigger": "P7", "capacitor_f": 10}, "no trigger can end"),
        ("openmv-h7", {"bthome": True}, "has no BLE"),
    ],
)
def test_choices_that_a_board_cannot_watch_with_are_refused(watch_model, board, choices, complaint):
    with pytest.raises(UserError, match=complaint):
        setup_for(board, watch_model, **choices)


@pytest.mark.parametrize("name", ["nicla-vision", "pico2-w"])
def test_visitors_runs_from_the_disk_of_a_board_with_a_small_heap(name):
    model = Model.load("visitors")
    assert not setup_for(name, model).needs_card()
    with start_board(name, model, main=False, ble_name="porch") as board:
        board.run(f"{START_NODE}; import specinf_node.vision.background; node.turn(); node.turn()")


def test_visitors_is_refused_on_the_h7():
    with pytest.raises(UserError, match="too little heap"):
        setup_for("openmv-h7", Model.load("visitors")).needs_card()


def test_an_unknown_board_gets_one_line(tmp_path):
    assert "openmv-rt1062" in refusal("specinf-tools", "bundle", "--board", "esp32", "-o", tmp_path)
