"""`flash` and `doctor` on the emulated board."""

import os
import shlex
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from specinf_host.errors import UserError
from specinf_host.inputs import footage
from specinf_host.links.serial import open_port
from specinf_host.messages import Result
from specinf_host.model.frontend import camera_bytes
from specinf_tools.emulator.node import start_node
from specinf_tools.flashing import diagnosis, install, terminal
from specinf_tools.flashing.bundle import Setup, bundle_files
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.firmware import Firmware
from specinf_tools.flashing.romfs import rom_image
from specinf_tools.flashing.terminal import take_over
from specinf_tools.flashing.wiring import check_wiring
from support.boards import start_board
from support.commands import refusal, run, run_json
from support.emulator import need_emulator, start_emulator
from support.listening import BareHost

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
SLEEPER = "import machine, time\ntime.sleep_ms(150)\nmachine.deepsleep(1500)"
CRASHER = "import machine, time\ntime.sleep_ms(150)\nprint('Traceback')\nmachine.reset()"


@pytest.fixture(autouse=True)
def no_radio(monkeypatch):
    """Keeps doctor away from this machine's own Bluetooth."""
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/nonexistent")


@pytest.fixture
def files(small_model):
    return bundle_files(Setup(Driver.load("emulator"), small_model))


@pytest.fixture(scope="module")
def firmware():
    with start_emulator() as board, take_over(board.port, 60) as held:
        return Firmware.read(held)


def flash(board, model, *options):
    return "specinf-tools", "flash", board.port, "--model", model.folder, *options


def assert_flashes(board, model):
    done = run(*flash(board, model))
    assert done.returncode == 0, done.stderr
    BareHost(model).listen(board.port, lambda host: host.of(Result))
    return done.stdout


@pytest.mark.parametrize("main", [SLEEPER, CRASHER], ids=["sleeping", "crashing"])
def test_flash_takes_over_a_board_and_keeps_its_old_main(small_model, main):
    with start_emulator({"main.py": main}, desktop={"frames": camera_bytes(FRAMES)}) as board:
        printed = assert_flashes(board, small_model)
        assert board.evaluate("open('main.py.old').read()") == main
    assert "armv7emsp" in printed and "stage 3" in printed and printed.count(" ms") == 12


def test_flash_replaces_a_running_node_and_plays_its_frames_again(small_model):
    need_emulator()
    with start_node(small_model, FRAMES) as board:
        BareHost(small_model).listen(board.port, lambda host: len(host.of(Result)) == len(FRAMES))
        printed = assert_flashes(board, small_model)
    assert ".old" not in printed and f"--model {small_model.folder}" in printed


def test_an_emulated_node_that_watches_keeps_the_pace_of_its_footage(watch_model):
    assert Setup(Driver.load("emulator"), watch_model).settings()["PERIOD_MS"] == 1000 * footage.PERIOD_S


def test_flash_keeps_the_users_files_and_the_store_and_puts_the_weights_in_rom(small_model, files):
    mine = {"specinf_notes.txt": b"1", "specinf_boards.txt": b"2", "specinf_store/0": b"3"}
    edited = files["main.py"] + b"# mine\n"
    with start_emulator(
        files | mine | {"main.py": edited}, desktop={"frames": camera_bytes(FRAMES)}
    ) as board:
        assert "main.py is now main.py.old" in assert_flashes(board, small_model)
        for name, content in (mine | {"main.py.old": edited}).items():
            assert board.evaluate(f"open({name!r}, 'rb').read()") == content
        assert board.evaluate("__import__('specinf_model').IN_FLASH")


def test_flash_leaves_a_romfs_that_holds_other_files(small_model):
    rom = rom_image({"face.tflite": b"1"})
    with start_emulator(rom=rom, desktop={"frames": camera_bytes(FRAMES)}) as board:
        assert_flashes(board, small_model)
        assert (board.folder / "rom").read_bytes() == rom


def test_plain_mpremote_installs_a_bundle_in_rom(small_model, tmp_path):
    done = run(
        "specinf-tools",
        "bundle",
        "--board",
        "emulator",
        "--model",
        small_model.folder,
        "--romfs",
        "-o",
        tmp_path,
    )
    _, *words = shlex.split(done.stdout.partition("Copy them with: ")[2])
    with start_emulator(desktop={"frames": camera_bytes(FRAMES)}) as board:
        subprocess.run([sys.executable, "-m", "mpremote", "connect", board.port, *words], check=True)
        BareHost(small_model).listen(board.port, lambda host: host.of(Result))
        assert board.evaluate("__import__('specinf_model').IN_FLASH")


@pytest.mark.parametrize(
    ("wires", "verdicts"),
    [
        ({"grounded": [15], "volts": 4.2}, ["ok", "ok", "ok", "ok"]),
        ({"grounded": [22], "volts": None}, ["fault", "fault", "fault", "ok"]),
        ({"high": [15], "volts": 0}, ["ok", "note", "note", "ok"]),
    ],
)
def test_the_wiring_check_names_each_wrong_pin(watch_model, wires, verdicts):
    choices = {"trigger": "GP15", "capacitor_f": 1}
    with (
        start_board("pico2-w", watch_model, main=False, **wires, **choices) as board,
        take_over(board.port, 60) as held,
    ):
        held.run("from specinf_boards.assembly import make_board; board = make_board()")
        findings = list(check_wiring(held, Setup(Driver.load("pico2-w"), watch_model, **choices)))
    assert [finding.verdict for finding in findings] == verdicts
    assert all(pin in finding.text for pin, finding in zip(("GP22", "GP15", "GP26"), findings, strict=False))


def test_doctor_fails_on_a_node_that_crashes_in_a_loop(small_model, files):
    with start_emulator(files | {"specinf_model.bin": b""}) as board:
        done = run("specinf-tools", "doctor", board.port, "--model", small_model.folder)
    assert done.returncode == 1 and "crashes at each start, with ImportError" in done.stdout


def test_an_interrupted_flash_leaves_the_repl_since_main_is_copied_last(small_model, files):
    with start_emulator(files, desktop={"frames": camera_bytes(FRAMES)}) as board:
        with take_over(board.port, 60) as held:
            install.clear(held, files)
            install.copy(held, dict(list(files.items())[:5]) | {"main.py": files["main.py"]}, lambda _: None)
            board.power_cycle()
        assert b"Traceback" not in board.read_until(b">>> ")
        assert "main.py" not in board.evaluate("__import__('os').listdir()")
        assert_flashes(board, small_model)


def test_the_golden_vectors_catch_a_wrong_weight(small_model, files):
    weights = bytearray(files["specinf_model.bin"])
    weights[-2000:-8] = bytes(byte ^ 0x40 for byte in weights[-2000:-8])
    with (
        start_emulator(files | {"specinf_model.bin": bytes(weights)}) as board,
        take_over(board.port, 60) as held,
        pytest.raises(UserError, match="is not the desktop's"),
    ):
        install.self_test(held, small_model)


def test_the_self_test_needs_the_camera(small_model):
    with (
        start_board("openmv-h7", small_model, camera_id=0) as board,
        take_over(board.port, 60) as held,
        pytest.raises(UserError, match="Failed to detect the image sensor"),
    ):
        install.self_test(held, small_model)


def test_too_small_a_heap_fails_the_self_test_and_installs_no_main(small_model):
    with start_emulator(heap_bytes=40 << 10) as board:
        assert "smaller model" in refusal(*flash(board, small_model))
        board.power_cycle()  # its heap is full
        assert "main.py" not in board.evaluate("__import__('os').listdir()")


def test_a_refusal_leaves_the_old_node_running(small_model):
    need_emulator()
    with start_node(small_model, FRAMES) as board:
        assert "leave --board out" in refusal(*flash(board, small_model, "--board", "openmv-h7"))
        BareHost(small_model).listen(board.port, lambda host: host.of(Result))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"mpy": 7 << 10 | 2 << 8 | 6}, "loads .mpy 6.2"),
        ({"mpy": 7 << 10 | 5}, "loads .mpy 5.0"),
        ({"has_dsp": False}, "DSP"),
        ({"machine": "OPENMV4 with STM32H743"}, "OpenMV's firmware, 5.0"),
    ],
)
def test_firmware_that_cannot_run_the_bundle_is_refused(firmware, change, complaint):
    firmware.check(Driver.load("emulator"))
    with pytest.raises(UserError, match=complaint):
        replace(firmware, **change).check(Driver.load("openmv-h7"))


def test_a_small_disk_needs_an_sd_card(firmware, files):
    install.check_room(firmware, files)
    with pytest.raises(UserError, match="SD card"):
        install.check_room(replace(firmware, block_bytes=512, disk_bytes=60 << 10), files)


def test_a_missing_a_busy_and_a_silent_port_each_get_one_line(small_model, tmp_path):
    assert "--wait" in refusal("specinf-tools", "flash", tmp_path / "ttyACM9")
    with start_emulator() as board, open_port(board.port):
        assert "is busy" in refusal(*flash(board, small_model))
    silent, port = os.openpty()
    assert "safe-mode pin" in refusal("specinf-tools", "flash", os.ttyname(port), "--wait", 1)
    os.close(silent)
    os.close(port)


def test_a_port_that_appears_when_its_node_wakes_is_waited_for(tmp_path):
    port = tmp_path / "ttyACM0"
    with (
        start_emulator() as board,
        take_over(str(port), 60, True, lambda: port.symlink_to(board.port)) as held,
    ):
        assert held.evaluate("1 + 1") == 2


def test_the_only_board_is_found_by_its_usb_vendor(monkeypatch):
    with start_emulator() as board:
        ports = [SimpleNamespace(device=board.port, vid=0x37C5), SimpleNamespace(device="mouse", vid=0x046D)]
        monkeypatch.setattr(terminal.list_ports, "comports", lambda: ports)
        with take_over(None, 60) as held:
            assert held.port == board.port
        ports[1].vid = 0x2E8A
        with pytest.raises(UserError, match="name the port"), take_over(None, 60):
            pass


def test_doctor_passes_a_good_board_and_leaves_its_node_running(small_model):
    need_emulator()
    with start_node(small_model, FRAMES) as board:
        findings = run_json("specinf-tools", "doctor", board.port, "--model", small_model.folder)
        BareHost(small_model).listen(board.port, lambda host: host.of(Result))
    verdicts = {finding["check"]: finding["verdict"] for finding in findings}
    assert "host's BLE" in verdicts
    assert {verdicts[check] for check in ("permissions", "port", "firmware", "memory", "disk", "node")} == {
        "ok"
    }


def test_doctor_names_the_dialout_group_and_the_udev_rule(small_model, tmp_path, monkeypatch):
    port = tmp_path / "ttyACM0"
    port.touch()
    for name in ("ModemManager", "udevadm"):
        (tmp_path / name).write_text("#!/bin/sh\necho ID_MM_CANDIDATE=1\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(
        diagnosis.list_ports, "comports", lambda: [SimpleNamespace(device=str(port), vid=0x37C5)]
    )
    monkeypatch.setattr(diagnosis.os, "access", lambda path, mode: str(path) != str(port))
    monkeypatch.setattr(diagnosis.Path, "group", lambda _: "dialout")
    permissions, modem_manager, _ = diagnosis.diagnose(str(port), small_model)
    assert permissions.verdict == "fault" and "usermod -aG dialout" in permissions.text
    assert 'ATTRS{idVendor}=="37c5", ENV{ID_MM_DEVICE_IGNORE}="1"' in modem_manager.text
