"""Each board's driver on real MicroPython, against stand-ins for its firmware."""

import numpy as np
import pytest

from specinf_host.messages import Samples
from specinf_host.model.frontend import camera_image
from specinf_tools.flashing.drivers import Driver, driver_for, shipped_drivers
from support.boards import FACTS, logged, set_volts, start_board
from support.listening import BareHost

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)
MAGENTA = (255, 0, 255)
MAKE_BOARD = "from specinf_boards.assembly import make_board; board = make_board()"


def quarters(height, width, channels):
    colours = np.array([[RED, GREEN], [BLUE, WHITE]])
    colours = colours if channels == 3 else colours @ [[0.299], [0.587], [0.114]]
    return colours.repeat(height // 2, 0).repeat(width // 2, 1)


def captured(board, shape):
    board.run(f"pixels = bytearray({shape[0] * shape[1] * min(shape[2], 2)})")
    assert board.evaluate("board.capture(pixels)")
    (board.folder / "pixels").write_bytes(b"")
    board.run("import desktop; desktop.append('pixels', pixels)")
    return camera_image((board.folder / "pixels").read_bytes(), shape)


def test_every_real_board_is_tested_and_known_by_its_firmware():
    assert {driver.name for driver in shipped_drivers()} == {*FACTS, "emulator", "xiao-nrf52840"}
    for name, facts in FACTS.items():
        assert driver_for(facts["machine"]).name == name
        assert Driver.load(name).constants["HEAP_KB"] == facts["heap_kb"]


@pytest.mark.parametrize("name", FACTS)
def test_a_driver_measures_captures_sleeps_and_remembers(small_model, name):
    with start_board(name, small_model, main=False, capacitor_f=1, volts=5.4, skip_sleep=True) as board:
        board.run(MAKE_BOARD)
        assert board.evaluate("board.millivolts()") == pytest.approx(5400, abs=25)
        assert not board.evaluate("board.in_safe_mode()")
        assert logged(board, "camera") == [], "reading the voltage starts nothing costly"
        board.run("board.sleep(1)")
        assert logged(board, "camera") == ["asleep"], "a camera that was never used still draws power"

        assert np.array_equal(captured(board, (32, 32, 3)), quarters(32, 32, 3)), (
            "the first frame is not dark"
        )
        board.run("board.sleep(20)")
        assert logged(board, "camera")[-1] == "asleep"
        assert np.array_equal(captured(board, (32, 32, 3)), quarters(32, 32, 3))

        retained = bytes(range(244, 256))
        board.write(b"board.save_retained(%r); board.deep_sleep(500)\x04" % retained)
        board.read_until(b">>> ")
        assert logged(board, "camera")[-1] in ("asleep", "off")
        board.run(f"{MAKE_BOARD}; retained = bytearray(12); board.load_retained(retained)")
        assert board.evaluate("bytes(retained)") == retained

        set_volts(board, 0.2)
        assert board.evaluate("board.millivolts()") == 0, "an empty capacitor means other power"


@pytest.mark.parametrize("name", ["openmv-h7", "openmv-ae3", "pico2-w"])
@pytest.mark.parametrize("shape", [(24, 24, 1), (16, 48, 1), (112, 56, 3)])
def test_a_frame_is_the_middle_of_the_view_at_any_shape(small_model, name, shape):
    with start_board(name, small_model, main=False) as board:
        board.run(f"import specinf_settings; specinf_settings.SHAPE = {shape}; {MAKE_BOARD}")
        frame = captured(board, shape).astype(int)
    # A wide frame from a wide sensor takes in the magenta margins.
    middle = slice(shape[1] // 4, -shape[1] // 4) if shape[1] > shape[0] else slice(None)
    assert np.abs(frame - quarters(*shape))[:, middle].max() <= 1


@pytest.mark.parametrize("name", ["openmv-h7", "openmv-ae3", "pico2-w"])
def test_the_view_is_the_cameras_whole_field(watch_model, name):
    with start_board(name, watch_model, main=False) as board:
        board.run(MAKE_BOARD)
        view = captured(board, (120, 160, 3))
    margin = (FACTS[name]["qvga"][0] - FACTS[name]["qvga"][1]) // 4
    assert (view[:, :margin] == MAGENTA).all() and (view[:, -margin:] == MAGENTA).all()
    assert np.array_equal(view[:, margin:-margin], quarters(120, 160 - 2 * margin, 3))


@pytest.mark.parametrize(
    ("name", "rotate", "made"),
    [
        ("openmv-rt1062", 90, b"(640, 480), 96"),
        ("nicla-vision", 0, b"(640, 480), 0"),
        ("openmv-h7", 180, None),
    ],
)
def test_an_openmv_gives_an_upright_jpeg_at_vga_or_none_and_then_views_again(watch_model, name, rotate, made):
    with start_board(name, watch_model, main=False, rotate=rotate) as board:
        board.run(MAKE_BOARD)
        before = captured(board, (120, 160, 3))
        jpeg = board.evaluate("(lambda jpeg: jpeg and bytes(jpeg))(board.jpeg())")
        assert jpeg == (made and b"\xff\xd8(" + made + b")")
        assert np.array_equal(captured(board, (120, 160, 3)), before)
        assert logged(board, "settled") == [], "none of csi's fixed waits is paid"


@pytest.mark.parametrize(("name", "label", "pin"), [("openmv-h7", "p7", "P7"), ("pico2-w", "15", 15)])
def test_a_rising_trigger_is_reported_once_and_ends_only_an_armed_sleep(watch_model, name, label, pin):
    with start_board(name, watch_model, main=False, trigger=label, grounded=[pin]) as board:
        board.run(f"{MAKE_BOARD}; import machine; started = board.ticks_ms()")
        assert board.evaluate("(board.has_trigger, board.triggered())") == (True, False)
        board.run(f"machine.rise({pin!r}); board.sleep(300)")
        assert board.evaluate("board.ticks_ms() - started") >= 300
        board.run("board.armed = True; board.sleep(3_600_000)")
        assert board.evaluate("(board.triggered(), board.triggered())") == (True, False)


@pytest.mark.parametrize("name", ["pico2-w", "openmv-rt1062", "nicla-vision"])
def test_a_store_is_made_only_on_a_tools_power_and_then_outlasts_a_cut(small_model, name):
    with start_board(name, small_model, main=False, capacitor_f=1, volts=4) as board:
        board.run(MAKE_BOARD)
        assert board.evaluate("board.open_storage()") is None
        board.run("board.is_tethered = True; it = board.open_storage(); it.erase(3); it.write(3, 5, b'kept')")
        board.power_cycle()
        board.run(f"{MAKE_BOARD}; data = bytearray(6); board.open_storage().read(3, 4, data)")
        assert board.evaluate("bytes(data)") == b"\xffkept\xff"


def test_the_watchdog_restarts_a_hung_node_but_not_a_sleeping_one(small_model):
    with start_board("pico2-w", small_model, main=False, skip_sleep=True) as board:
        board.run(f"{MAKE_BOARD}; board.set_watchdog(20_000); board.sleep(60_000); board.set_watchdog(0)")
        board.write(b"board.set_watchdog(50)\nwhile True: pass\x04")
        assert b"MicroPython" in board.read_until(b">>> ")


def test_the_picos_clock_runs_through_deep_sleep(small_model):
    with start_board("pico2-w", small_model, main=False, skip_sleep=True) as board:
        board.run(MAKE_BOARD)
        before_s = board.evaluate("board.clock_s()")
        board.write(b"board.deep_sleep(7_200_000)\x04")
        board.read_until(b">>> ")
        board.run(MAKE_BOARD)
        assert 7200 <= board.evaluate("board.clock_s()") - before_s < 7300


def test_the_picos_random_bytes_differ_even_if_its_oscillator_repeats(small_model):
    with start_board("pico2-w", small_model, main=False) as board:
        board.run(f"{MAKE_BOARD}; import specinf_driver")
        board.run("class os: urandom = bytes\nspecinf_driver.os = os")
        assert len({board.evaluate("board.random(8)") for _ in range(3)}) == 3


def test_the_ae3_stands_by_on_harvested_power_and_its_ticks_count_that(small_model):
    with start_board("openmv-ae3", small_model, main=False, ble_name="porch", capacitor_f=1) as board:
        board.run(f"{MAKE_BOARD}; started = board.ticks_ms(); board.sleep(600_000)")
        assert 600_000 <= board.evaluate("board.ticks_ms() - started") < 660_000
        assert sum(logged(board, "standby")) >= 598_000


@pytest.mark.parametrize("camera_id", [0x82, 0x84, 0x87])
def test_each_generation_of_arducam_sleeps_and_wakes(small_model, camera_id):
    with start_board("pico2-w", small_model, main=False, camera_id=camera_id) as board:
        board.run(MAKE_BOARD)
        captured(board, (32, 32, 3))
        board.run("board.sleep(1)")
        assert np.array_equal(captured(board, (32, 32, 3)), quarters(32, 32, 3))
        assert logged(board, "camera") == ["awake", "asleep", "awake"]


def test_a_missing_arducam_is_an_error_and_not_a_hang(small_model):
    with start_board("pico2-w", small_model, main=False, camera_id=0) as board:
        board.run(MAKE_BOARD)
        with pytest.raises(RuntimeError, match="check its wiring"):
            board.run("board.capture(bytearray(2048))")


def test_the_pico_sleeps_its_whole_time_through_interrupts(small_model):
    with start_board("pico2-w", small_model, main=False, skip_sleep=True) as board:
        board.run(f"{MAKE_BOARD}; started = board.ticks_ms(); board.sleep(86_400_000)")
        assert 0 <= board.evaluate("board.ticks_ms() - started") - 86_400_000 < 60_000


def test_an_unwired_board_ignores_its_floating_pin(small_model):
    with start_board("openmv-h7", small_model, main=False, volts=2.5) as board:
        board.run(MAKE_BOARD)
        assert board.evaluate("board.millivolts()") == 0


@pytest.mark.parametrize(("sensor", "hz"), [("microphone", 16000), ("imu", 50)])
def test_a_fast_stream_reaches_the_host(sensor, hz):
    with start_board("pico2-w", main=False, sensor=sensor) as board:
        board.run("from specinf_boards.assembly import *")
        board.write(b"make_node(make_board()).run()\x04")
        runs = BareHost().listen(board.port, lambda host: len(host.of(Samples)) >= 10).of(Samples)
    assert {run.hz for run in runs} == {hz}
    for run in runs:
        counted = run.values[:, 0] * 32768 / (4 if sensor == "imu" else 1)
        assert (np.diff(counted) % 32768 == 1).all()
        assert sensor == "microphone" or (run.values[:, 1:] == [1, -1]).all()


@pytest.mark.parametrize(("sensor", "stall_ms"), [("microphone", 5000), ("imu", 20000)])
def test_an_overflow_is_counted_as_a_gap(sensor, stall_ms):
    with start_board("pico2-w", main=False, sensor=sensor, skip_sleep=True) as board:
        board.run(f"""{MAKE_BOARD}
import machine
from specinf_boards.parts.sensors import SENSORS
sensor = SENSORS[{sensor!r}](board)
buffer = bytearray(222)
machine.lightsleep({stall_ms})
count = sensor.readinto(buffer)
while not count:
    count = sensor.readinto(buffer)
""")
        missed, hz, first = board.evaluate("(sensor.missed, sensor.HZ, buffer[0] | buffer[1] << 8)")
    assert missed >= stall_ms * hz // 1000
    assert abs((first - missed + 16384) % 32768 - 16384) <= 0.1 * hz
