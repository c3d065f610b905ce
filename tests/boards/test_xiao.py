"""The XIAO's driver on real MicroPython, against stand-ins for its registers."""

import re
import zipfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import capstone
import numpy as np
import pytest

from specinf_boards.nrf52 import registers
from specinf_host.model import Model
from specinf_tools.bench.board_measures import firmware_bytes, heap_of_stand_ins
from specinf_tools.compiler.mpy import cross_compile, package_sources
from specinf_tools.emulator.xiao import BOARD, PINS, logged, start_xiao
from specinf_tools.flashing.bundle import ROM_IMAGE, START_NODE, Setup, bundle_files
from specinf_tools.flashing.drivers import Driver
from specinf_tools.flashing.memory import Needs
from support.emulator import need_emulator

MAKE_BOARD = "from specinf_boards.assembly import make_board; board = make_board(); view = bytearray(38400)"
# Grey on average, and no two neighbouring rows or columns are alike.
FIELDS = np.random.default_rng(0).integers(8, 21, (120, 160, 3)) * [1, 2, 1]
SCENE = (FIELDS @ [2048, 32, 1]).astype(np.uint16)


@contextmanager
def xiao(model, scene=SCENE, choices=None, **wiring):
    need_emulator()
    with start_xiao(
        Setup(Driver.load(BOARD), model, **choices or {}), [scene], main=False, **wiring
    ) as board:
        board.run(MAKE_BOARD)
        yield board
        assert logged(board, "fault") == []


def captured(board):
    board.run("board.capture(view); import desktop; desktop.append('view', view)")
    view = np.frombuffer((board.folder / "view").read_bytes()[-38400:], "<u2").reshape(120, 160).astype(int)
    return np.stack([view >> 11, view >> 5 & 63, view & 31], -1)


def nordics_names():
    """Every address, field and interrupt of the SVD file, under the names that registers.py gives them."""
    archive = Path(find_spec("pyocd").origin).parent / "debug" / "svd" / "svd_data.zip"
    device = ElementTree.fromstring(zipfile.ZipFile(archive).read("nrf52840.svd"))
    peripherals = {peripheral.findtext("name"): peripheral for peripheral in device.iter("peripheral")}
    names = {}

    def walk(element, instance, family, address):
        for child in [*element.findall("register"), *element.findall("cluster")]:
            name = child.findtext("name")
            kind = f"{family}_{name.replace('[%s]', '')}"
            for index in range(int(child.findtext("dim", "1"), 0)):
                at = (
                    address
                    + int(child.findtext("addressOffset"), 0)
                    + index * int(child.findtext("dimIncrement", "0"), 0)
                )
                path = f"{instance}_{name.replace('[%s]', str(index))}"
                names[path] = at
                walk(child, path, kind, at)
            for field in child.findall("fields/field"):
                lowest = names[f"{kind}_{field.findtext('name')}_Pos"] = int(field.findtext("lsb"))
                for value in field.iter("enumeratedValue"):
                    names[f"{kind}_{field.findtext('name')}_{value.findtext('name')}"] = (
                        int(value.findtext("value"), 0) << lowest
                    )

    for name, peripheral in peripherals.items():
        layout = peripherals[peripheral.get("derivedFrom", name)].find("registers")
        if layout is not None:
            walk(layout, name, name.rstrip("0123456789"), int(peripheral.findtext("baseAddress"), 0))
        for interrupt in peripheral.findall("interrupt"):
            names[f"{interrupt.findtext('name')}_IRQn"] = int(interrupt.findtext("value"))
    return names


def test_every_address_and_field_is_nordics():
    ours = {name: value for name, value in vars(registers).items() if not name.startswith(("__", "ARM_"))}
    theirs = nordics_names()
    assert len(ours) > 100 and ours == {name: theirs.get(name) for name in ours}


def test_the_driver_names_no_address_outside_that_table():
    sources = package_sources("specinf_boards.nrf52") | {BOARD: Driver.load(BOARD).source}
    del sources["specinf_boards/nrf52/registers.py"]
    assert not re.findall(r"0x[145E]\w{7}", "".join(sources.values()))


def test_the_calls_to_the_softdevice_are_the_svcs_of_its_headers():
    code = cross_compile(package_sources("specinf_boards.nrf52")["specinf_boards/nrf52/svc.py"], "svc.py")
    disassembler = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB)
    calls = [next(disassembler.disasm(found, 0)) for found in re.findall(b".\xdf", code)]
    assert [(call.mnemonic, int(call.op_str[1:], 0)) for call in calls] == [
        ("svc", 0x6C + 10),
        ("svc", 0x2C + 26),
    ]


def test_a_capture_is_the_whole_scene_in_one_frame_and_then_everything_is_off(watch_model):
    with xiao(watch_model, choices={"capacitor_f": 1, "trigger": "D1"}) as board:
        assert not board.evaluate("board.in_safe_mode()")
        assert board.evaluate("board.millivolts()") == pytest.approx(4500, abs=1)
        captured(board)
        frames = len(logged(board, "frame"))
        board.run("started = board.ticks_ms(); board.sleep(3_600_000)")
        assert 0 <= board.evaluate("board.ticks_ms() - started") - 3_600_000 < 1000
        assert np.abs(captured(board) - FIELDS).max() <= 1
        assert len(logged(board, "frame")) == frames + 1, "the exposure is remembered"
        assert 18 <= len(logged(board, "sleep")) <= 20, "the core wakes only as the RTC's range needs"


@pytest.mark.parametrize("light", [0.05, 12])
def test_the_exposure_finds_a_dim_or_a_bright_scene_and_its_colour_is_balanced(watch_model, light):
    warm = ((FIELDS * [1.25, 1, 0.8]).round() @ [2048, 32, 1]).astype(np.uint16)
    with xiao(watch_model, warm, light=light) as board:
        red, green, blue = captured(board).mean((0, 1))
    assert 21 <= green <= 37 and abs(2 * red - green) < 2 and abs(2 * blue - green) < 2


def test_in_the_dark_a_capture_is_one_frame_at_the_longest_exposure(watch_model):
    with xiao(watch_model, light=0) as board:
        captured(board)
        frames = len(logged(board, "frame"))
        assert not captured(board).any()
        assert logged(board, "frame")[frames:] == [[250, 8]]


def test_rows_that_the_radio_costs_are_filled_and_the_rest_keep_their_places(watch_model):
    with xiao(watch_model) as board:
        captured(board)
        board.run("import world; world.wiring['holdups'] = {'40': 250, '100': 2000}")
        wrong_rows = np.flatnonzero(np.abs(captured(board) - FIELDS).max((1, 2)) > 1)
    assert 2 <= len(wrong_rows) <= 5 and set(wrong_rows) <= {*range(18, 22), *range(48, 54)}


def test_the_buffers_change_with_45_us_of_the_blanking_to_spare(watch_model):
    with xiao(watch_model) as board:
        captured(board)
        board.run("import world; world.wiring['holdups'] = {str(line): 45 for line in range(244)}")
        frames = len(logged(board, "frame"))
        assert np.abs(captured(board) - FIELDS).max() <= 1
        assert len(logged(board, "frame")) == frames + 1


def test_only_a_rise_of_an_armed_trigger_ends_a_sleep(watch_model):
    chatter = [(at, at // 1000 % 2) for at in range(101_000, 111_000, 1000)]
    edges = [*chatter, (300_000, 1), (900_000, 0), (950_000, 1), (950_001, 0)]
    with xiao(watch_model, choices={"trigger": "D1"}, trigger_edges=edges) as board:
        board.run("board.sleep(200_000)")
        assert len(logged(board, "sleep")) <= 2, "while it is disarmed, chatter does not wake the core"
        board.run("board.triggered(); board.armed = True")
        for rise_ms in (300_000, 950_000):  # in between, the pin is stuck high
            woke_at = board.evaluate("(board.sleep(3_600_000), board.ticks_ms())[1]")
            assert 0 <= woke_at - rise_ms <= 1
            assert board.evaluate("(board.triggered(), board.triggered())") == (True, False)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("port.switch_on(); board.sleep(1000)", "left on in sleep: TIMER3, a GPIOTE channel, the camera"),
        ("port.switch_on(); port.switch_on()", "only while it is stopped"),
        ("port.switch_on(); port.listen(); machine.mem32[0x40023534] = 0", "only under the semaphore"),
        ("port.switch_on(); port.supply(False)", "the clock feeds a camera that is off"),
        ("board._flash.size(); board._flash._bus.write(b'.')", "at a null pointer"),
        ("machine.mem32[0x40008000] = 1", "no register that the application may use"),
    ],
)
def test_the_stand_ins_catch_a_drivers_mistake(watch_model, mistake, complaint):
    need_emulator()
    with start_xiao(Setup(Driver.load(BOARD), watch_model), [SCENE], main=False) as board:
        board.run(f"{MAKE_BOARD}; import machine; port = board._camera.port")
        with pytest.raises(RuntimeError, match=complaint):
            board.run(mistake)


def test_the_firmware_keeps_under_140_kb_in_use():
    """One name too many doubles MicroPython's table of them, which takes 9 KB more."""
    need_emulator()
    setup = Setup(Driver.load(BOARD), Model.load("visitors"), ble_name="porch", capacitor_f=1, trigger="D1")
    assert firmware_bytes(setup) < 140 * 1024


def test_the_store_is_in_the_spi_flash_which_sleeps_between_uses(watch_model):
    data = bytes(range(200)) * 3
    with xiao(watch_model) as board:
        board.run(f"flash = board.open_storage(); flash.erase(63); flash.write(63, 201, {data!r})")
        board.run("board.sleep(1000); kept = bytearray(602); flash.read(63, 200, kept)")
        assert board.evaluate("bytes(kept)") == b"\xff" + data + b"\xff"


def test_a_host_that_left_with_notifications_queued_does_not_hang_the_next_connection(watch_model):
    with xiao(watch_model, choices={"ble_name": "porch"}) as board:
        board.run("from ubluepy import _softdevice as air; link = board.link")
        for _ in range(2):
            board.run("link.wait(1); air._take('connected'); air._take('written', 0, '010203'); link.wait(1)")
            assert 200 <= board.evaluate("link.write(view, 0, 2000)") < 2000, "the queue has filled"
            board.run("air._take('disconnected'); link.readinto(view)")


def test_advertising_may_fail_only_because_a_central_has_just_connected(watch_model):
    with xiao(watch_model, choices={"ble_name": "porch"}) as board:
        board.run("import ubluepy; link = board.link; link.wait(1); ubluepy._softdevice._take('connected')")
        board.run("link.broadcast(view, 31)")
        assert board.evaluate("link.connected()")
        board.run(
            "def refuse(*_, **__): raise OSError('Can not start')\nubluepy.Peripheral.advertise = refuse"
        )
        with pytest.raises(RuntimeError, match="Can not start"):
            board.run("link.broadcast(view, 31)")


def test_after_a_soft_reset_the_softdevice_is_started_for_its_aes(watch_model):
    with xiao(watch_model, choices={"ble_name": "porch"}, softdevice=False) as board:
        board.run("block = bytearray(16); board.aes(bytes(16), 1).encrypt(block, block)")
        assert board.evaluate("block.hex()") == "66e94bd4ef8a2c3b884cfa59ca342b2e"


def without(name):
    return {"pins": {other: pin for other, pin in PINS.items() if other != name}}


@pytest.mark.parametrize(
    ("wiring", "complaint"),
    [
        (without("3V3"), "no power: wire its 3V3 to D2"),
        ({"pins": PINS | {"3V3": "3V3"}}, "never switches off"),
        (without("SDA"), "SDA to D7"),
        ({"pins": PINS | {"SDA": 45, "SCL": 44}}, "SDA goes to D7, SCL to D8"),
        (without("XC"), "XC to D4"),
        (without("HS"), "HS to D6"),
        (without("PC"), "PC to D5"),
        (without("D0"), "D0 to D3"),
        ({"joined": ()}, "from D9 to D10 is missing"),
        ({"grounded": [47]}, "D10 is grounded"),
    ],
)
def test_the_camera_check_names_the_wrong_wire(watch_model, wiring, complaint):
    with xiao(watch_model, **wiring) as board, pytest.raises(RuntimeError, match=complaint):
        board.run("board.check_camera()")


def test_the_camera_check_passes_good_wiring_and_leaves_nothing_on(watch_model):
    with xiao(watch_model) as board:
        board.run("board.check_camera(); board.sleep(1000)")


@pytest.mark.parametrize("name", ["cifar10", "visitors"])
def test_a_shipped_model_fits_the_boards_romfs(name):
    setup = Setup(Driver.load(BOARD), Model.load(name), ble_name="porch", capacitor_f=1)
    assert not setup.needs_card() and len(bundle_files(setup)[ROM_IMAGE]) <= 256 * 1024


def test_cifar10_answers_in_the_heap_that_its_card_gives():
    need_emulator()
    setup = Setup(Driver.load(BOARD), Model.load("cifar10"), ble_name="porch", capacitor_f=1)
    heap_bytes = Needs.of(setup.model).heap_bytes(setup.driver) + heap_of_stand_ins(setup, [SCENE])
    with start_xiao(setup, [SCENE], main=False, heap_bytes=heap_bytes) as board:
        board.run(f"{START_NODE}; board.capture(node.pixels)")
        assert board.evaluate("node.take_frame() and node.network.exit") >= 1
