"""A watching node in a World, with a script in place of the camera, the tracker and the picture coder."""

import random
from unittest import mock

from specinf_host.messages import InView, Picture
from specinf_host.model import WATCH
from specinf_node.energy.watching import EMPTY, OCCUPIED
from specinf_node.tasks import watching
from specinf_node.vision.watcher import MOST_SUBJECTS, SUBJECT_BYTES
from support.toys import ToyCoder, ToyGate, ToyModel, toy_engine
from support.world import World, unix

HOLD_S = 5
BOX = bytes([24, 48, 60, 120])


class ToyWatchModel(ToyModel):
    DIGEST = b"toy-view"
    TASK = WATCH
    BURSTS = False
    DEFERS = True


class ToyWatchGate(ToyGate):
    """Decides as its attributes say, and arms the trigger while the view is empty."""

    def __init__(self, model, **decisions):
        self.armed, self.trusting, self.room = True, False, 65535
        super().__init__(model, **decisions)

    def woke(self, millivolts, slept_ms, triggered):
        return self.awake

    def affords_region(self):
        return True

    def picture_bytes(self, millivolts):
        return self.room

    def plan(self, millivolts, awake_ms, scene):
        assert scene in (EMPTY, OCCUPIED, watching.UNSURE)
        self.armed = scene == EMPTY
        return self.rest(millivolts, awake_ms)


class ToyWatcher:
    """A view is the capture's number in four bytes, a count, and the labels of that many regions."""

    STATE_BYTES = 600
    unsure = False

    def __init__(self, model, rotate, ignore):
        self.view = bytearray(self.STATE_BYTES)
        self.subjects = bytearray(MOST_SUBJECTS * SUBJECT_BYTES)
        self.box = bytearray(BOX)
        self.count = self._regions = 0
        self.best_moment, self.worth_saving = False, True
        self.overruled = []
        self._labels = b""

    def scan(self, elapsed_ms, triggered):
        self._regions = self.view[4]

    def next_region(self, pixels):
        """The node's own label for it is the subject's."""
        self._regions -= 1
        if self._regions >= 0:
            scene = (
                30 * int.from_bytes(self.view[:3], "little") + SCENE_OF_LABEL[self.view[5 + self._regions]]
            )
            pixels[:4] = scene.to_bytes(4, "little")
        return self._regions >= 0

    def in_doubt(self, network):
        return network.label > 7

    def judge(self, logits):
        pass

    def overrule(self, label, confidence):
        self.overruled.append((label, confidence))

    def settle(self):
        before, self._labels = (
            self._labels,
            bytes(label for label in self.view[5 : 5 + self.view[4]] if label),
        )
        self._list()
        self.best_moment = bool(set(self._labels) - set(before))
        self.worth_saving |= self._labels != before
        return self._labels != before

    def save(self, buffer):
        buffer[: self.STATE_BYTES] = self._labels.ljust(self.STATE_BYTES, b"\0")
        self.worth_saving = False
        return self.STATE_BYTES

    def restore(self, buffer):
        self._labels = bytes(buffer[: self.STATE_BYTES]).rstrip(b"\0")
        self.worth_saving = False
        self._list()

    def _list(self):
        self.count = len(self._labels)
        listed = b"".join(bytes([label, label, 255]) + BOX for label in self._labels)
        self.subjects[: len(listed)] = listed


SCENE_OF_LABEL = {scene * 7 // 3 % 10: scene for scene in range(30)}


def picture_of(capture):
    """It passes for a JPEG that is whole from its fourth byte on."""
    dice = random.Random(capture)
    return b"\xff\xd8\xff\xd9" + capture.to_bytes(4, "little") + dice.randbytes(dice.choice([100, 197, 700]))


def capture_in(picture):
    return int.from_bytes(picture[4:8], "little")


class ToyPictures:
    def __init__(self, *_, **__):
        self.data = bytearray(800)

    def code(self, view, level, most_bytes):
        picture = picture_of(int.from_bytes(view[:4], "little"))
        self.data[: len(picture)] = picture
        return len(picture)


class VisitWorld(World):
    """`labels` are in view: 0 is a region with nothing in it. `captured` has times and labels."""

    def __init__(self, **options):
        super().__init__(ToyWatchModel(), **options)
        self.labels = ()
        self.captured, self.photos = [], []

    def show(self, *labels, turns=1):
        self.labels = labels
        return self.run(turns)

    def engine_for(self, model):
        return toy_engine(model, "node", unix, hold_s=HOLD_S)

    def start_node(self):
        gate = ToyWatchGate(self.model, **self.gate)
        with mock.patch.multiple(watching, Watcher=ToyWatcher, PictureCoder=ToyPictures):
            self.node = watching.WatchingNode(
                self, self.model, gate, self.key, ToyCoder(self.model), **self._node_options
            )

    def photo(self, photo, now):
        self.photos.append(photo)

    @property
    def views(self):
        return [message for message in self.messages if isinstance(message, InView)]

    @property
    def pictures(self):
        return [message for message in self.messages if isinstance(message, Picture)]

    @property
    def story(self):
        return [f"{visit.kind} {visit.label}" for visit in self.visits]

    def _show(self, view):
        self.risk_power()
        view[: 5 + len(self.labels)] = len(self.captured).to_bytes(4, "little") + bytes(
            [len(self.labels), *self.labels]
        )
        self.captured.append((self.power.now_s, self.labels))
        return True
