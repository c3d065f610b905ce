"""main.py and the serial link, on real MicroPython."""

import time

import numpy as np
import pytest

from specinf_host.messages import Booted, Result
from specinf_tools.emulator.node import start_node
from specinf_tools.flashing.bundle import Setup, bundle_files
from specinf_tools.flashing.drivers import Driver
from support.boards import logged, set_volts, start_board
from support.emulator import need_emulator, start_emulator
from support.listening import BareHost

FRAMES = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
# It boots, reports the readings that the maintenance window took, and sleeps as soon as it can.
BRIEF_NODE = """\
import desktop
from specinf_boards import assembly
assembly.woke_from_deep_sleep = lambda board: {woke}
def make_node(board):
    place = bytearray(4)
    desktop.readinto("millivolts.place", 0, place)
    print("readings", int.from_bytes(place, "little") // 2)
    raise SystemExit
assembly.make_node = make_node
import main
"""


def emulator_files(model):
    return bundle_files(Setup(Driver.load("emulator"), model, period_s=0.05))


def test_ctrl_c_stops_a_running_node_whose_loop_wrote_no_file(small_model):
    need_emulator()
    with start_node(small_model, FRAMES, 0.05) as board:
        disk = (board.folder / "disk").read_bytes()
        BareHost(small_model, layers=2).listen(board.port, lambda host: len(host.of(Result)) >= 10)
        board.write(b"\x03")
        board.read_until(b"KeyboardInterrupt")
        assert board.evaluate("1 + 1") == 2
        assert (board.folder / "disk").read_bytes() == disk


def test_the_serial_link_is_binary_in_both_directions(small_model):
    every_byte = bytes(byte for byte in range(256) if not 1 <= byte <= 5)
    with start_emulator(emulator_files(small_model)) as board:
        board.run("from specinf_boards.links.usb import UsbLink; link = UsbLink(); buffer = bytearray(100)")
        board.write(b"while True: link.wait(1000); link.write(buffer, 0, link.readinto(buffer))\x04")
        board.read_until(b"OK")
        board.write(every_byte + b"end")
        assert board.read_until(b"end") == every_byte


def test_an_unread_port_takes_less_and_then_nothing(small_model):
    with start_emulator(emulator_files(small_model)) as board:
        board.run("from specinf_boards.links.usb import UsbLink; link = UsbLink(); import desktop")
        board.write(b"while link.write(b'.' * 250, 0, 250): pass\ndesktop.append('stalled', b'')\n\x04")
        give_up = time.monotonic() + 60
        while not (board.folder / "stalled").exists():
            assert time.monotonic() < give_up
            time.sleep(0.01)


@pytest.mark.parametrize(
    ("woke", "fall_mv", "readings"),
    [(False, 0, 31), (False, 20, 4), (True, 0, 0)],
    ids=["a cold boot", "a cold boot at dawn", "a wake from deep sleep"],
)
def test_the_maintenance_window_opens_on_a_cold_boot_that_can_afford_it(small_model, woke, fall_mv, readings):
    files = emulator_files(small_model)
    files["real_main.py"] = files.pop("main.py")
    files["main.py"] = BRIEF_NODE.format(woke=woke).replace("import main", "import real_main")
    millivolts = (3000 - fall_mv * np.arange(40)).astype("<u2")
    with start_emulator(files, desktop={"millivolts": millivolts.tobytes()}) as board:
        board.read_until(b"readings ")
        assert int(board.read_until(b"\r\n")) == readings


@pytest.mark.parametrize(("name", "pin"), [("openmv-h7", "P9"), ("pico2-w", 22)])
def test_the_safe_mode_pin_keeps_the_node_from_starting(small_model, name, pin):
    with start_board(name, small_model, grounded=[pin]) as board:
        assert b"safe-mode pin" in board.read_until(b">>> ")


def test_a_crash_reaches_the_hosts_log_writes_no_file_and_ends_in_a_reboot(small_model):
    files = emulator_files(small_model)
    files["main.py"] = files["main.py"].replace(b"CRASH_PAUSE_MS = 5000", b"CRASH_PAUSE_MS = 50")
    del files["specinf_model.bin"]
    with start_emulator(files) as board:
        disk = (board.folder / "disk").read_bytes()
        host = BareHost(small_model).listen(board.port, lambda host: host.log().count("OSError") >= 2)
        assert "specinf_model" in host.log() and (board.folder / "disk").read_bytes() == disk


def test_on_harvested_power_a_crash_sleeps_deeply_and_a_weak_dawn_starts_no_camera(small_model):
    choices = {"capacitor_f": 10, "volts": 2.45, "skip_sleep": True, "camera_id": 0}
    with start_board("openmv-rt1062", small_model, **choices) as board:
        give_up = time.monotonic() + 90
        while len(logged(board, "deepsleep")) < 2:
            assert time.monotonic() < give_up
            time.sleep(0.05)
        set_volts(board, 4.8)
        before_crash = board.read_until(b"Failed to detect the image sensor")
        assert before_crash.count(b"Traceback") == 1, "the camera was first tried when the voltage allowed"
        sleeps = len(logged(board, "deepsleep"))
        board.read_until(b"Failed to detect the image sensor")
        assert 60_000 in logged(board, "deepsleep")[sleeps - 1 :]


def test_a_node_that_is_reset_says_hello_again(small_model):
    need_emulator()
    with start_node(small_model, FRAMES, 0.05) as board:
        host = BareHost(small_model).listen(board.port, lambda host: host.of(Result))
        board.power_cycle()
        host.listen(board.port, lambda host: len(host.of(Booted)) == 2 and host.of(Result)[-1].window == 3)
    assert host.of(Booted)[0] != host.of(Booted)[1]
