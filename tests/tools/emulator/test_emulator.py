"""The emulated board behaves as a real one would."""

import hashlib
import os
import time
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from specinf_host.errors import UserError
from specinf_tools.emulator import build, firmware_image
from support.emulator import start_emulator


@pytest.fixture(scope="module")
def board():
    with start_emulator({"main.py": "while True: pass"}, exact=True) as board:
        yield board


def test_ctrl_c_stops_a_loop_and_an_exception_is_reported(board):
    assert board.evaluate("6 * 7") == 42
    with pytest.raises(TimeoutError):
        board.run("while True: pass", 0.2)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        board.run("1 / 0")


def test_instruction_counts_are_exact(board):
    board.run("""
@micropython.asm_thumb
def spin(r0):
    label(again)
    sub(r0, 1)
    bne(again)
""")
    board.count("spin(1)")  # MicroPython caches the look-up of a name
    assert board.count("spin(1_000_001)") - board.count("spin(500_000)") == 1_000_002


@pytest.mark.parametrize("key_bytes", [16, 32])
@pytest.mark.parametrize("chained", [False, True])
def test_aes_agrees_with_openssl(board, key_bytes, chained):
    key, chain, plain = bytes(range(key_bytes)), bytes(range(100, 116)), bytes(range(256)) * 2
    sealed = (
        Cipher(algorithms.AES(key), modes.CBC(chain) if chained else modes.ECB()).encryptor().update(plain)
    )
    aes = f"__import__('cryptolib').aes({key!r}, {1 + chained}, {chain!r})"
    assert board.evaluate(f"{aes}.encrypt({plain!r})") == sealed
    assert board.evaluate(f"{aes}.decrypt({sealed!r})") == plain


def test_it_has_sha256_and_random_bytes(board):
    board.run("import hashlib, os")
    assert board.evaluate("hashlib.sha256(b'abc').digest()") == hashlib.sha256(b"abc").digest()
    assert board.evaluate("os.urandom(16)") != board.evaluate("os.urandom(16)")


def test_what_survives_a_reset_a_deep_sleep_and_a_loss_of_power():
    state = "machine.reset_cause(), machine.mem32[0x20000000] == 1234, open('note').read(), 'marker' in dir()"
    with start_emulator(skip_sleep=True) as board:
        board.run("import machine; machine.mem32[0x20000000] = marker = 1234; f = open('note', 'w')")
        board.run("f.write('kept'); f.close()")
        for reboot, cause, is_retained in (
            (board.reset, "HARD_RESET", True),
            (lambda: board.write(b"machine.deepsleep(3_600_000)\x04"), "DEEPSLEEP_RESET", True),
            (board.power_cycle, "PWRON_RESET", False),
        ):
            reboot()
            board.read_until(b">>> ")
            board.run("import machine")
            assert board.evaluate(f"({state})") == (
                board.evaluate(f"machine.{cause}"),
                is_retained,
                "kept",
                False,
            )


def test_sleep_takes_real_time_and_little_of_the_desktop():
    def processor_s():
        fields = Path(f"/proc/{board._process.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    with start_emulator(first_tick_ms=(1 << 30) - 900) as board:
        board.run("import time")
        started, used_s = time.monotonic(), processor_s()
        board.run("time.sleep_ms(1000)")
        assert time.monotonic() - started >= 0.99 and processor_s() - used_s < 0.3
        assert board.evaluate("time.ticks_ms()") < 600_000, "the clock has wrapped"


def test_the_heap_comes_in_blocks():
    with start_emulator(heap_bytes=[64 << 10, 100 << 10]) as board:
        with pytest.raises(RuntimeError, match="MemoryError"):
            board.run("bytearray(110 << 10)")
        board.run("first, second = bytearray(90 << 10), bytearray(50 << 10)")


def test_a_hard_fault_is_an_error_and_not_a_hang():
    with start_emulator() as board, pytest.raises(RuntimeError, match="hard fault"):
        board.run("import machine; machine.mem32[0x90000000]")


def test_a_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match="qemu-system-arm"):
        firmware_image()


def test_source_with_the_wrong_checksum_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "_source_addresses", list)
    (tmp_path / build.SOURCE).write_bytes(b"something else")
    with pytest.raises(UserError, match="put it in"):
        build._source(tmp_path / build.SOURCE)
