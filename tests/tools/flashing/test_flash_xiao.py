"""Whole installations on a XIAO as it comes: real mpremote, against the emulated core and the stand-ins."""

import json
import shlex
import subprocess
import sys
import time

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESCCM

from specinf_host.simulation.power.profile import Profile
from specinf_tools.emulator.xiao import BOARD, logged, start_xiao
from specinf_tools.flashing import measuring
from specinf_tools.flashing.bundle import Setup
from specinf_tools.flashing.diagnosis import _node
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.terminal import take_over
from support.commands import run
from support.emulator import need_emulator
from support.hosts import until

GREY = np.full((120, 160), 14 << 11 | 28 << 5 | 14, np.uint16)
OPTIONS = "--ble", "porch", "--capacitor", 1, "--trigger", "D1", "--bthome"
ADDRESS = bytes.fromhex("d12233445566")
UNIX_2025_S = 1_735_689_600


@pytest.fixture
def board():
    """It has the real board's 176 KB beside what the stand-ins take."""
    need_emulator()
    with start_xiao(None, [GREY]) as roomy:
        stand_in_bytes = int(roomy.run("import gc, machine, time; gc.collect(); print(gc.mem_alloc())"))
    with start_xiao(
        None, [GREY], heap_bytes=176 * 1024 + stand_in_bytes, softdevice=False, real_sleeps=True
    ) as board:
        yield board
        assert logged(board, "fault") == []


def first_bthome(board, printed):
    """The counter and the objects, opened with the key that the tool printed."""

    def heard():
        commands = map(json.loads, (board.folder / "commands").read_text().split("\n")[:-1])
        return [data[0] for name, *data in commands if name == "advertise" and data[0][8:14] == "16d2fc"]

    until(heard)
    data = bytes.fromhex(heard()[0])[5:]
    key = bytes.fromhex(printed.partition("this key: ")[2].split()[0])
    objects = AESCCM(key, 4).decrypt(ADDRESS + data[:3] + data[-8:-4], data[3:-8] + data[-4:], None)
    return int.from_bytes(data[-8:-4], "little"), objects


def test_flash_installs_visitors_checks_every_wire_and_leaves_it_broadcasting(board):
    began_s = int(time.time()) - UNIX_2025_S
    done = run("specinf-tools", "flash", board.port, *OPTIONS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("ok   ") == 4 and "4.50 V, by D0" in done.stdout
    counter, objects = first_bthome(board, done.stdout)
    assert counter >= 4 * began_s and objects[:2] + objects[-2:] == b"\x09\x00\x25\x00"
    with take_over(board.port, 60, clears_heap=False) as held:
        measuring.start(held, Profile.load(BOARD), 1)  # in the heap of the node that was running


def test_the_command_that_bundle_prints_gives_the_time_of_its_own_run(board, watch_model, tmp_path):
    options = "--board", BOARD, "--model", watch_model.folder, "-o", tmp_path, *OPTIONS
    printed = run("specinf-tools", "bundle", *options).stdout
    _, *words = shlex.split(printed.partition("Copy them with: ")[2])
    time.sleep(1)
    began_s = int(time.time()) - UNIX_2025_S
    subprocess.run([sys.executable, "-m", "mpremote", "connect", board.port, *words], check=True)
    assert first_bthome(board, printed)[0] >= 4 * began_s


def test_doctor_finds_a_bthome_node_whose_store_was_erased(watch_model):
    need_emulator()
    with start_xiao(Setup(Driver.load(BOARD), watch_model, bthome=True), [GREY], main=False) as board:
        board.run("open('main.py', 'w').close()")
        with take_over(board.port, 60) as held:
            assert _node(held).verdict == "ok"
            (board.folder / "flash").write_bytes(b"\xff" * (256 << 10))
            assert "no counter" in _node(held).text
