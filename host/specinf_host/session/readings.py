"""From the wire's integers to the units of messages."""

from specinf_host.events import Box
from specinf_host.messages import Result, Subject
from specinf_host.model import Model
from specinf_host.session.handshake import Malformed, numbers_of
from specinf_node.energy.base import PRICED_BYTES
from specinf_node.protocol import packets
from specinf_node.vision.network import CERTAIN
from specinf_node.vision.scanner import BOX_UNIT
from specinf_node.vision.watcher import MOST_SUBJECTS, SUBJECT_BYTES


def volts_of(millivolts: int) -> float | None:
    return millivolts / 1000 or None


def price_of(byte_price: int) -> float:
    return byte_price / (CERTAIN * PRICED_BYTES)


def age_of(age: int) -> float:
    return age * packets.AGE_UNIT_MS / 1000


def read_box(data: bytes) -> Box:
    if len(data) != packets.BOX_BYTES or max(data) > BOX_UNIT:
        raise Malformed
    left, top, width, height = (round(side / BOX_UNIT, 4) for side in data)
    return left, top, width, height


def read_zones(data: bytes) -> list[Box]:
    return [read_box(data[at : at + packets.BOX_BYTES]) for at in range(0, len(data), packets.BOX_BYTES)]


def read_subjects(model: Model, data: bytes) -> tuple[Subject, ...]:
    if len(data) > MOST_SUBJECTS * SUBJECT_BYTES or not model.task.watches:
        raise Malformed
    subjects = []
    for at in range(0, len(data), SUBJECT_BYTES):
        box = read_box(data[at + packets.SUBJECT_HEAD_BYTES : at + SUBJECT_BYTES])
        number, label, confidence = data[at : at + packets.SUBJECT_HEAD_BYTES]
        if not 0 < label < len(model.classes):
            raise Malformed
        subjects.append(Subject(number, label, round(confidence / 255, 4), box))
    return tuple(subjects)


def read_result(model: Model, data: bytes | bytearray, wire_bytes: int) -> Result:
    (window, label, confidence, millivolts, price, age, depth), box = numbers_of(
        data, packets.RESULT_NUMBERS, 0
    )
    level, exit, layers_kept = packets.unpack_depth(depth)
    if label >= len(model.classes) or level >= len(model.levels) or confidence > CERTAIN:
        raise Malformed
    return Result(
        window=window,
        label=label,
        confidence=confidence / CERTAIN,
        exit=exit,
        level=level,
        volts=volts_of(millivolts),
        price=price_of(price),
        age_s=age_of(age),
        layers_kept=layers_kept,
        wire_bytes=wire_bytes,
        box=read_box(box) if box else None,
    )
