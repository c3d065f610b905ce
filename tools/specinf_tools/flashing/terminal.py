"""Finds a board and holds it at MicroPython's raw REPL, through mpremote, with a timeout on every call."""

import ast
import errno
import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from mpremote.commands import do_romfs
from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport
from serial.tools import list_ports

from specinf_host.errors import UserError
from specinf_host.links.serial import BAUD, explain, open_port

# OpenMV, Arduino, Raspberry Pi, Seeed, MicroPython, and pid.codes, which OpenMV's older firmware uses.
USB_VENDORS = (0x37C5, 0x2341, 0x2E8A, 0x2886, 0xF055, 0x1209)
ATTEMPT_S = 0.5
KNOCKS = 25  # in an attempt: a node that sleeps is awake only briefly
REPLY_S = 10
CHUNK_BYTES = 1024
RAW_PROMPT = b"raw REPL; CTRL-B to exit\r\n>"


class BoardError(UserError):
    """An exception on the board. The message is its last line."""


class OutOfHeap(BoardError):
    """A MemoryError, with its cure."""


class Terminal:
    """A board that is stopped."""

    def __init__(self, port: str, transport: SerialTransport) -> None:
        self.port = port
        self._transport = transport

    def run(self, code: str, timeout_s: float = REPLY_S) -> str:
        with self._talking():
            printed, error = self._transport.exec_raw(code, timeout_s)
            if error:
                raise TransportExecError(printed, error.decode(errors="replace"))
        return printed.decode(errors="replace")

    def evaluate(self, expression: str, timeout_s: float = REPLY_S) -> Any:
        """The value of an expression whose repr is a literal. What it prints on the way is dropped."""
        return ast.literal_eval(self.run(f"print('\\n' + repr({expression}))", timeout_s).splitlines()[-1])

    def write_file(self, path: str, content: bytes) -> None:
        with self._talking():
            self._transport.fs_writefile(path, content, CHUNK_BYTES)

    def write_rom(self, image: bytes) -> None:
        """Replace the ROMFS partition's contents, as `mpremote romfs deploy` does."""
        state = SimpleNamespace(
            transport=self._transport, ensure_raw_repl=lambda: None, did_action=lambda: None
        )
        with self._talking(), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "image.romfs")
            path.write_bytes(image)
            do_romfs(state, SimpleNamespace(command=["deploy"], path=str(path), partition=0))

    def clear_heap(self) -> None:
        """A soft reset, which in the raw REPL does not run main.py."""
        self.enter(True)

    def enter(self, soft_reset: bool) -> None:
        with self._talking():
            self._transport.enter_raw_repl(soft_reset=soft_reset)

    def leave_running(self, code: str) -> None:
        with self._talking():
            self._transport.exec_raw_no_follow(code)

    def reboot(self) -> None:
        """A hard reset, the only kind after which OpenMV runs main.py. The pause lets the reply leave."""
        self.leave_running("import time, machine; time.sleep_ms(100); machine.reset()")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            with redirect_stdout(io.StringIO()):  # mpremote prints the bytes that it did not expect
                yield
        except TransportExecError as error:
            last = error.error_output.strip().splitlines()[-1]
            if last.startswith("MemoryError"):
                raise OutOfHeap(f"the board ran out of heap ({last}): train a smaller model") from None
            raise BoardError(last) from None
        except (TransportError, OSError) as error:
            raise UserError(
                f"{self.port} stopped answering ({error}): reset the board and try again"
            ) from None


def board_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports() if port.vid in USB_VENDORS)


@contextmanager
def take_over(
    port: str | None,
    wait_s: float,
    may_appear: bool = False,
    waiting: Callable[[], object] = lambda: None,
    clears_heap: bool = True,
) -> Iterator[Terminal]:
    """Interrupt the board at `port`, or the only one plugged in, for up to `wait_s`.

    A board in deep sleep has no port: with `may_appear` that is no mistake. `waiting` is called once if the
    board does not answer at first.
    """
    started = time.monotonic()
    has_told = False
    while True:
        path = port or only_port(may_appear)
        if path and _answers(path, may_appear):
            break
        time.sleep(ATTEMPT_S / KNOCKS)
        may_appear = True  # a node that is crashing comes and goes
        if time.monotonic() > started + wait_s:
            raise UserError(
                f"no MicroPython answered at {port or 'any USB port'} in {wait_s:g} s: "
                "reset the board as this waits, or ground its safe-mode pin and reset it"
            )
        if not has_told and time.monotonic() > started + 4 * ATTEMPT_S:
            has_told = True
            waiting()
    try:
        transport = SerialTransport(path, BAUD)
    except TransportError:
        raise UserError(f"another program has just taken {path}: close it and try again") from None
    try:
        transport.serial.timeout = transport.serial.write_timeout = REPLY_S
        terminal = Terminal(path, transport)
        terminal.enter(clears_heap)
        yield terminal
    finally:
        with suppress(OSError):  # a board that reboots takes its port with it
            transport.serial.close()


def only_port(may_appear: bool) -> str | None:
    ports = board_ports()
    if len(ports) > 1:
        raise UserError(f"there are boards at {' and '.join(ports)}: name the port")
    if not ports and not may_appear:
        raise UserError("no board found: plug one in with a data cable, or give --wait if it is asleep")
    return ports[0] if ports else None


def _answers(path: str, may_appear: bool) -> bool:
    """Whether Ctrl-C and Ctrl-A bring the raw REPL's prompt."""
    try:
        line = open_port(path)
    except OSError as error:
        # A port that has only just appeared may still lack its permissions.
        if not may_appear or (os.path.exists(path) and time.time() - os.stat(path).st_ctime > 2):
            asleep = "; flash --wait waits for one that is asleep" if error.errno == errno.ENOENT else ""
            raise UserError(explain(path, error) + asleep) from None
        return False
    with line, suppress(OSError):
        line.timeout, line.write_timeout = ATTEMPT_S / KNOCKS, ATTEMPT_S
        heard = b""
        for _ in range(KNOCKS):
            line.write(b"\x03\x01")
            heard += line.read(4096)
            if RAW_PROMPT in heard:
                return True
    return False
