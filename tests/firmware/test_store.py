"""The store in NOR flash: cuts, a full store, wear, and a place for it on FAT and littlefs."""

import itertools
import struct
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specinf_host.simulation.flash import NorDevice
from specinf_node.clock import Clock
from specinf_node.protocol import packets
from specinf_node.store.flash import RawFlash
from specinf_node.store.log import stored_bytes
from specinf_node.store.store import ENTRIES, PICTURES, Store
from support.emulator import firmware_files, start_emulator
from support.store_fuzz import survive
from support.visits import VisitWorld, capture_in


class Cut(BaseException):
    pass


class Device(NorDevice):
    """It loses power after `steps` more bytes written, or sixteenths of a block erased."""

    steps = -1

    def writeblocks(self, block, data, offset):
        assert self.memory[self._span(block, offset, len(data))] == b"\xff" * len(data)
        count = self._spend(len(data))
        super().writeblocks(block, data[:count], offset)
        if count < len(data):
            raise Cut

    def erase(self, block):
        if (count := self._spend(16) * self.block_bytes // 16) < self.block_bytes:
            self.memory[self._span(block, self.block_bytes - count, count)] = b"\xff" * count
            raise Cut
        super().erase(block)

    def _spend(self, steps):
        steps = steps if self.steps < 0 else min(steps, self.steps)
        self.steps -= steps * (self.steps > 0)
        return steps


def opened(device, warm=False, clock_s=0, affords=lambda count: True, digest=b"a model!", cycles=100_000):
    board = SimpleNamespace(random=bytes, ticks_ms=lambda: 0, clock_s=lambda: clock_s)
    clock = Clock(board)
    store = Store(board, device.storage(cycles), clock, digest, affords, warm)
    store.clock = clock
    return store


def entry(serial, length=30, kind=packets.VIEW_ENTRY):
    return struct.pack(packets.ENTRY_HEAD, kind, bytes(8), 0, 0, 0, serial).ljust(length, b"\x55")


def put(store, number, data):
    return store.append(number, data, 0, len(data))


def drain(store, number=ENTRIES):
    found, log = [], store.logs[number]
    while length := log.first():
        found.append(bytes(store.pool.record[1 : 1 + length]))
        log.offset += stored_bytes(length)
    store.changed = True
    return found


def test_a_cut_at_any_byte_leaves_every_earlier_entry_and_the_last_state_whole():
    def work(store, done):
        store.commit()
        for serial in range(5):
            put(store, ENTRIES, entry(serial, 120))
            done.append(entry(serial, 120))
        store.save_state(bytearray(b"new!" * 70), 280)

    start = Device(8, 768)
    first = opened(start)
    first.commit()
    earlier = [entry(serial) for serial in range(100, 104)]
    assert all(put(first, ENTRIES, data) for data in earlier) and first.save_state(
        bytearray(b"old!" * 70), 280
    )
    for steps in itertools.count():
        device, done = Device(8, 768), list(earlier)
        device.memory[:], device.steps = start.memory, steps
        try:
            work(opened(device, warm=True, clock_s=1), done)
            break
        except Cut:
            device.steps = -1
        store, state = opened(device, warm=True, clock_s=2), bytearray(280)
        assert store.load_state(state, 280) and state in (b"old!" * 70, b"new!" * 70)
        assert put(store, ENTRIES, entry(999))
        *found, last = drain(opened(device))
        # The entry that was being written is whole too, if only bytes of 0xFF were still to come.
        assert last == entry(999) and found in (done, [*done, entry(len(done) - len(earlier), 120)])
    assert steps > 1000


def test_what_is_released_stays_released_and_the_rest_stays():
    device = NorDevice(8)
    store = opened(device)
    assert all(put(store, ENTRIES, entry(serial)) for serial in range(300))
    assert len(drain(store)) == 300 and put(store, ENTRIES, entry(300)) and store.commit()
    assert drain(opened(device)) == [entry(300)]


def test_nothing_is_written_that_the_capacitor_cannot_surely_finish():
    device, asked = NorDevice(8), []
    store = opened(device, affords=lambda count: asked.append(count))
    assert not (store.commit() or put(store, ENTRIES, entry(0)) or store.save_state(bytearray(9), 9))
    assert not any(device.erasures) and set(device.memory) == {255}
    assert min(asked) > device.block_bytes  # each would have begun with an erasure


def test_a_node_does_not_speak_until_it_has_noted_its_epoch():
    world = VisitWorld(blocks=16, gate={"steady": False, "deep": True, "writes": False}).start_host().run(3)
    assert not world.link.sent_bytes
    world.gate["writes"] = True
    assert world.run(2).show(1).story == ["arrive 1"]


def test_a_full_store_gives_up_pictures_before_visits_and_says_so():
    def overfilled(visits):
        world = VisitWorld(blocks=8, block_bytes=2048)
        for _ in range(visits):
            world.show(1).show(turns=7)
        return world.start_host().run(20)

    world = overfilled(60)
    counts, shown = world.station.connection.counts, [capture_in(photo.jpeg) // 8 for photo in world.photos]
    assert (len(world.visits), counts.lost) == (120, 0)
    assert 0 < len(shown) < 60 and shown == list(range(60 - len(shown), 60))
    assert counts.pictures_lost >= 60 - len(shown) - 1  # one may have lost only its start
    assert world.told("loss")[-1] == f"pictures given up: {counts.pictures_lost}"

    world = overfilled(220)
    kept = sum(view.id.partition("-")[2][1:].isdigit() for view in world.views)
    assert len(world.photos) <= 1  # the one that was still in RAM
    assert kept + world.station.connection.counts.lost == 440 > kept > 250
    assert world.told("loss")[-1].startswith("changes of view lost: ")


def test_entries_of_another_model_are_counted_as_lost_and_not_misread():
    device = NorDevice(8)
    store = opened(device)
    assert store.commit() and put(store, ENTRIES, entry(1))
    other = opened(device, digest=b"another!")
    assert (list(other.lost), drain(other)) == ([1, 0], [])


def test_no_load_wears_a_block_out_in_ten_years():
    """The flash stands a fiftieth of the usual erasures, and the node writes all that it is allowed to."""
    device = NorDevice(8, 512)
    store = opened(device, cycles=200)
    for day in range(0, 3650, 5):
        store.clock.seconds = day * 86_400
        for number in (PICTURES, ENTRIES):
            while put(store, number, entry(0, 228, packets.LAST_PIECE)):
                pass
        store.save_state(bytearray(400), 400)
        if day % 100 == 0:
            drain(store)
        assert store.commit()
    assert 150 < min(device.erasures) <= max(device.erasures) <= 200


def test_a_visit_with_its_picture_wears_less_than_one_block():
    device = NorDevice(8)
    store = opened(device)
    for _ in range(50):
        assert put(store, ENTRIES, entry(0)) and put(store, ENTRIES, entry(0, 23))
        assert all(put(store, PICTURES, entry(0, 228, packets.PIECE)) for _ in range(13))
    assert sum(device.erasures) < 50


def test_flash_that_has_worn_out_does_not_silence_the_node():
    world = VisitWorld(blocks=8)
    world.flash.writeblocks = lambda block, data, offset: None
    assert world.show(turns=2).show(1).show(turns=9).start_host().run(9).story == ["arrive 1", "leave 1"]


@given(
    st.lists(
        st.tuples(st.sampled_from(["cut", "wake", "flash", "erase"]), st.sampled_from([0, 1, 3, 70, 9000])),
        max_size=12,
    )
)
def test_counters_only_rise_through_any_loss_of_power_flash_or_erasure(lives):
    """Each boot takes a second. The node's clock runs a tenth fast, and it asks as often as it may."""
    device, counters, unix_s, board_s = NorDevice(8), [], 1_800_000_000, 0
    for event, awake_s in [("erase", 2), *lives]:
        device = NorDevice(8) if event == "erase" else device
        if event in ("flash", "erase"):
            unix_s += 10
            assert opened(device, affords=lambda count: False).commission(int(unix_s))
        board_s = board_s + 1 if event == "wake" else 0
        store = opened(device, event == "wake", board_s)
        for step_s in (0, awake_s // 2, awake_s - awake_s // 2):
            store.clock.seconds += step_s
            counters += filter(None, [store.next_counter() for _ in range(3)])
        assert store.commit() and counters[-1] > 100, "Home Assistant takes a lower one for a restart"
        board_s += awake_s
        unix_s += 1 + awake_s / 1.1
    assert counters == sorted(set(counters)) and len(counters) >= 2 * len(lives)


def test_a_store_that_no_tool_has_given_the_time_has_no_counter():
    store = opened(NorDevice(8))
    assert store.commit() and not store.next_counter()
    assert not store.commission(0) and not store.next_counter()


def test_a_clock_beyond_the_counters_range_is_refused_and_does_no_harm():
    device = NorDevice(8)
    store = opened(device)
    assert store.commission(1_800_000_000) and (before := store.next_counter())
    assert not opened(device).commission(2_850_000_000)  # in 2060
    assert before < opened(device).next_counter() < before + 100


def test_the_counter_stops_at_the_end_of_its_range():
    store = opened(NorDevice(8))
    assert store.commission(1_735_689_600 + (1 << 30) - 10) and store.next_counter()
    store.clock.seconds += 60
    assert not store.next_counter()


@pytest.mark.parametrize("has_energy", [True, False])
def test_counters_rise_across_a_deep_sleep_though_the_boards_clock_is_the_slower(has_energy):
    device = NorDevice(8)
    assert opened(device).commission(1_800_000_000)
    board = SimpleNamespace(random=bytes, ticks_ms=lambda: 0, clock_s=lambda: 0)
    clock, affords = Clock(board), [True]
    store = Store(board, device.storage(100_000), clock, b"a model!", lambda count: affords[0], False)
    for _ in range(1000):
        clock.seconds += 1
        before = store.next_counter()
    board.clock_s, affords[0] = lambda: 970, has_energy
    is_warm = store.suspend()
    assert is_warm == has_energy and opened(device, is_warm, 980).next_counter() > before


def test_a_device_that_writes_whole_pages_is_given_them():
    device = NorDevice(8)
    write = device.writeblocks
    device.writeblocks = lambda block, data, at: (
        pytest.fail() if (at | len(data)) % 256 else write(block, data, at)
    )
    device.storage = lambda cycles: RawFlash(device, range(8), 256, cycles)
    store = opened(device)
    assert store.commit() and all(put(store, ENTRIES, entry(serial)) for serial in range(20))
    assert drain(opened(device)) == [entry(serial) for serial in range(20)]


@settings(max_examples=25)
@given(st.binary(max_size=600))
def test_a_node_and_its_host_survive_whatever_the_flash_holds(data):
    survive(data)


ON_A_DISK = """
import os, vfs
from specinf_node.clock import Clock
from specinf_node.store.files import inside_files
from specinf_node.store.store import Store

class Disk:
    def __init__(self): self.blocks = [bytearray(b"\\xff" * 4096) for _ in range(96)]
    def readblocks(self, number, buffer, offset=0):
        for at in range(0, len(buffer), 4096):
            buffer[at : at + 4096] = self.blocks[number + at // 4096][offset : offset + len(buffer) - at]
    def writeblocks(self, number, data, offset=0):
        for at in range(0, len(data), 4096):
            piece = data[at : at + 4096]
            self.blocks[number + at // 4096][offset : offset + len(piece)] = piece
    def ioctl(self, operation, number):
        if operation == 6: self.blocks[number][:] = b"\\xff" * 4096
        return {{4: 96, 5: 4096}}.get(operation, 0)

class Board:
    random, ticks_ms, clock_s = staticmethod(os.urandom), lambda self: 0, lambda self: 0

def mount():
    vfs.mount(vfs.{kind}(disk), "/disk"); os.chdir("/disk")

def remount():
    os.chdir("/"); vfs.umount("/disk"); mount()

def store():
    return Store(Board(), inside_files(disk, 8, False), Clock(Board()), bytes(8), lambda count: True, False)

def save(name, text):
    with open(name, "w") as file: file.write(text)

disk = Disk(); vfs.{kind}.mkfs(disk); mount(); save("mine", "a user's file" * 999)
"""


@pytest.mark.parametrize("kind", ["VfsFat", "VfsLfs2"])
def test_on_a_disk_the_store_writes_only_the_blocks_of_its_own_files(kind):
    with start_emulator(firmware_files(), heap_bytes=4 << 20) as board:
        board.run(ON_A_DISK.format(kind=kind))
        assert board.evaluate("inside_files(disk, 8, False)") is None
        own = board.evaluate("inside_files(disk, 8, True)._numbers")
        board.run("before = [bytes(block) for block in disk.blocks]; first = store(); first.commit()")
        board.run("for serial in range(200): first.append(0, bytes([serial] * 200), 0, 200)")
        changed = board.evaluate("[number for number in range(96) if disk.blocks[number] != before[number]]")
        assert changed == sorted(own)

        board.run(
            "remount(); save('more', 'x' * 50_000); os.remove('more'); save('most', 'y' * 90_000); remount()"
        )
        assert board.evaluate("store().logs[0].last()") == bytes([199] * 200)
        assert board.evaluate("open('mine').read()") == "a user's file" * 999

        board.run(
            "save('copy', 'z' * 4096); os.remove('specinf_store/3'); os.rename('copy', 'specinf_store/3')"
        )
        assert board.evaluate("inside_files(disk, 8, False)") is None
