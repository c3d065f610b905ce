import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from hypothesis import given
from hypothesis import strategies as st

from specinf_host.messages import Booted
from specinf_host.session.cryptolib import aes
from specinf_host.session.handshake import KNOCK, Session, line_of
from specinf_host.session.lines import LineReader
from specinf_node.protocol import packets, wire
from specinf_node.protocol.security import TAG_BYTES, Ccm, Cipher, session_key
from support.emulator import firmware_files, start_emulator
from support.toys import ToyModel, payload
from support.world import KEY, World

RFC_3610_KEY = bytes(range(0xC0, 0xD0))
RFC_3610_PACKETS = [  # the first two vectors: nonce, length, and what follows the eight clear bytes
    ("00000003020100a0a1a2a3a4a5", 31, "588c979a61c663d2f066d0c2c0f989806d5f6b61dac38417e8d12cfdf926e0"),
    ("00000004030201a0a1a2a3a4a5", 32, "72c91a36e135f8cf291ca894085c87e3cc15c439c9e43a3ba091d56e10400916"),
]


def sealed(key, nonce, header, message):
    ccm = Ccm(aes, key)
    ccm.nonce[:] = nonce
    data = bytearray(header + message + bytes(TAG_BYTES))
    ccm.seal(data, len(header), len(header + message))
    return data[len(header) :]


def recorded(pipe):
    lines = []
    pipe.tap = lambda data: lines.append(data) or data
    return lines


def packets_in(lines):
    return list(LineReader().read(b"".join(lines)))


@pytest.mark.parametrize(("nonce", "length", "expected"), RFC_3610_PACKETS)
def test_ccm_gives_the_vectors_of_rfc_3610(nonce, length, expected):
    packet = bytes(range(length))
    assert sealed(RFC_3610_KEY, bytes.fromhex(nonce), packet[:8], packet[8:]).hex() == expected


def test_ccm_gives_them_on_micropython_too():
    with start_emulator(firmware_files()) as board:
        board.run("from cryptolib import aes; from specinf_node.protocol.security import Ccm")
        for nonce, length, expected in RFC_3610_PACKETS:
            board.run(f"ccm = Ccm(aes, {RFC_3610_KEY}); ccm.nonce[:] = {bytes.fromhex(nonce)}")
            board.run(f"data = bytearray(range({length + TAG_BYTES})); ccm.seal(data, 8, {length})")
            assert board.evaluate("data[8:].hex()") == expected
            assert board.evaluate(
                f"ccm.open(data, 8, {length}) and data[:{length}] == bytes(range({length}))"
            )


def test_the_session_key_is_that_of_the_bluetooth_sample_data():
    key, peripheral, central = "4c68384139f574d836bcf34e9dfb01bf", "0213243546576879", "acbdcedfe0f10213"
    derived = session_key(aes, *map(bytes.fromhex, (key, peripheral, central)))
    assert derived.hex() == "99ad1b5226a37e3e058e3b8e27c2c666"


@given(st.binary(min_size=13, max_size=13), st.binary(max_size=14), st.binary(max_size=255))
def test_ccm_agrees_with_openssl(nonce, header, message):
    assert sealed(KEY, nonce, header, message) == AESCCM(KEY, TAG_BYTES).encrypt(nonce, message, header)


def test_a_sealed_packet_opens_once_unchanged_and_at_the_other_end():
    node, host = Cipher(aes, KEY, True), Cipher(aes, KEY, False)
    for number in range(600):
        body = bytearray(b"a result".ljust(32))
        count = node.seal(body, 0, 8)
        if number % 200:  # lost on the way
            continue
        assert node.open(body.copy(), 0, count) == wire.INVALID
        for at in range(count):
            changed = body.copy()
            changed[at] ^= 1
            assert host.open(changed, 0, count) == wire.INVALID
        opened = body.copy()
        assert opened[: host.open(opened, 0, count)] == b"a result"
        assert host.open(body, 0, count) == wire.INVALID


def test_a_host_with_the_key_gets_the_same_commits_and_a_listener_reads_nothing():
    def overheard(world):
        lines = recorded(world.up)
        world.start_host().run(10)
        return b"".join(packet.body for packet in packets_in(lines))

    plain, private = World(), World(key=KEY)
    plain_bodies, private_bodies = overheard(plain), overheard(private)
    assert [commit.label for commit in private.commits] == [commit.label for commit in plain.commits]
    boot_id = bytes.fromhex(private.station.connection.boot_id)
    assert boot_id not in private_bodies
    for secret in (ToyModel.DIGEST, payload(3, 0, 3)[:9]):
        assert secret in plain_bodies
        assert secret not in private_bodies


@pytest.mark.parametrize(("key", "cause"), [(None, "wants a key"), (bytes(16), "this host's key")])
def test_a_host_without_the_key_learns_nothing_and_is_told_why(key, cause):
    world = World(key=KEY)
    lines = recorded(world.up)
    world.start_host(key=key).run(20)
    assert {(packet.body[0], len(packet.body)) for packet in packets_in(lines)} == {
        (packets.HELLO, packets.HELLO_BYTES)
    }
    assert not world.messages
    assert [cause in text for text in world.told("refused")] == [True]
    assert len(world.start_host().run(5).commits) == 25


def test_a_host_with_a_key_refuses_a_node_without():
    world = World().start_host(key=KEY).run(5)
    assert not world.messages
    assert "has no key" in world.told("refused")[0]


@pytest.mark.parametrize("key", [None, bytes(16)])
def test_a_client_without_the_key_changes_nothing(key):
    world = World(key=KEY).start_host().run(2)
    lines = recorded(world.up)
    world.kill_host()
    channel = world.node.uplink.channel
    world.down.put(KNOCK)
    world.run()
    hello = next(packet.body for packet in packets_in(lines) if packet.salt == packets.OPEN_SALT)
    session = Session(bytes(hello[3:]), b"stranger", key)
    world.down.put(session.welcome + session.line(packets.ENOUGH, 2))
    session.channel.salt = channel.salt
    world.down.put(session.line(packets.ENOUGH, 2) + session.line(packets.MORE, 3, 0, 4))
    world.down.put(line_of(wire.Channel(channel.salt), bytes([packets.ENOUGH, 2])))
    world.run()
    assert world.node.uplink.channel is channel
    assert world.node.backlog.count == 2


def test_replayed_packets_are_refused_across_reboots_and_restarts():
    world = World(key=KEY)
    said, asked = recorded(world.up), recorded(world.down)
    world.start_host().run(5)
    said, asked = b"".join(said), b"".join(asked)
    assert len(world.commits) == 5

    for host in (world.station, world.start_host().station):
        assert not [told for told in host.receive(said, 100) if told.kind not in ("loss", "gone")]
    world.kill_host()
    world.cut_power()
    world.run(5)
    world.down.put(asked)
    world.run()
    assert world.node.backlog.count == 6
    assert not world.node.uplink.flush()  # it has no session


def test_with_a_key_text_between_packets_never_reaches_the_log():
    world = World(key=KEY).start_host().run()
    world.up.put(b"anyone could have written this\r\n")
    assert len(world.run(2).commits) == 3
    assert not world.told("log")


@pytest.mark.parametrize("gate", [{}, {"steady": False, "deep": True}], ids=["steady", "deep"])
def test_with_no_randomness_no_nonce_repeats_and_no_recording_is_obeyed(gate):
    world = World(key=KEY, gate=gate, blocks=8)
    world.random = bytes
    said, asked = recorded(world.up), recorded(world.down)
    for _ in range(5):
        world.start_host().run(3).cut_power(0.001)
    statuses = [message.boot_id for message in world.messages if isinstance(message, Booted)]
    nonces = {bytes(packet.body) for packet in packets_in(said) if packet.salt == packets.OPEN_SALT}
    assert len(nonces) >= len(set(statuses)) == len(statuses) == (15 if gate else 5)

    world.kill_host()
    world.gate, recording = {}, b"".join(asked)
    world.run().down.put(recording)
    assert not world.run(2).node.uplink.flush()
