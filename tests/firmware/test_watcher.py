from types import SimpleNamespace

import numpy as np
import pytest

from specinf_host.inputs.footage import to_view
from specinf_host.model.frontend import camera_image
from specinf_host.model.scan import Scanner
from specinf_node.vision.network import CERTAIN
from specinf_node.vision.watcher import MOST_SUBJECTS, SUBJECT_BYTES, Watcher
from support.watching import BLUE, GREEN, RED, room, with_things

NOTHING, PERSON, ANIMAL = range(3)
ROOM = room()
SITTER = RED, 40, 32, 24, 56


def by_colour(window):
    red, green, blue = np.moveaxis(window.astype(int), -1, 0)
    return int(np.argmax([0.06, (red - green > 40).mean(), (blue - green > 40).mean()]))


class Camera:
    """A watcher, with a stand-in for the network that is sure of `answer(window)`."""

    def __init__(self, answer=by_colour, parked=0, **mounting):
        self.watcher = Watcher(SimpleNamespace(CLASSES=3, PARKED=parked, SCANNER=Scanner()), **mounting)
        self.answer = answer
        self.windows = []
        self.commit = None

    def show(self, *things, picture=ROOM, times=1, elapsed_ms=500, triggered=False):
        """The labels in view after the last capture."""
        watcher, pixels = self.watcher, bytearray(2048)
        watcher.view[:] = to_view(with_things(picture, *things)).tobytes()
        for _ in range(times):
            watcher.scan(elapsed_ms, triggered)
            while watcher.next_region(pixels):
                self.windows.append(camera_image(pixels, (32, 32, 3)))
                watcher.judge(bytearray(48 * np.eye(3, dtype=np.uint8)[self.answer(self.windows[-1])]))
                if self.commit:
                    watcher.overrule(*self.commit)
            self.changed = watcher.settle()
        return sorted(subject[1] for subject in self.subjects)

    @property
    def subjects(self):
        listed = self.watcher.subjects[: self.watcher.count * SUBJECT_BYTES]
        return np.frombuffer(listed, np.uint8).reshape(-1, SUBJECT_BYTES).tolist()


def settled(**options):
    """A camera that knows the empty room."""
    camera = Camera(**options)
    assert camera.show(times=5) == []
    camera.windows.clear()
    return camera


def lit(picture, light):
    return (picture * light).clip(0, 255).astype(np.uint8)


def test_a_subject_is_reported_at_once_with_its_box_and_goes_when_it_leaves():
    camera = settled()
    assert camera.show(SITTER) == [PERSON] and camera.changed and camera.watcher.best_moment
    assert camera.subjects[0][3:] == [60, 64, 36, 112]
    assert camera.show(SITTER) == [PERSON] and not camera.changed and not camera.watcher.best_moment
    assert camera.show(times=2) == []


def test_a_subject_that_sits_still_stays_and_seldom_needs_the_network():
    camera = settled()
    assert all(camera.show(SITTER) == [PERSON] for _ in range(300))
    assert 2 < len(camera.windows) < 12
    camera.windows.clear()
    assert camera.show(times=5) == [] and len(camera.windows) == 1  # to be sure that it has gone


def test_subjects_keep_their_numbers_as_they_move():
    camera, seen = settled(), set()
    for step in range(12):
        camera.show((RED, 8 + 8 * step, 8, 16, 40), (BLUE, 120 - 8 * step, 88, 28, 16))
        seen |= {tuple(subject[:2]) for subject in camera.subjects}
    assert len(seen) == len({number for number, _ in seen}) == 2 == camera.watcher.count


def test_a_head_and_a_body_with_a_gap_between_are_one_subject():
    assert settled().show((RED, 48, 8, 12, 12), (RED, 40, 36, 28, 60), times=4) == [PERSON]


def test_a_crowd_fills_the_list_and_no_more():
    crowd = [(RED, 4 + 40 * across, 8 + 40 * down, 16, 20) for across in range(4) for down in range(3)]
    assert settled().show(*crowd, times=20) == [PERSON] * MOST_SUBJECTS


def test_flicker_noise_and_a_passing_cloud_need_no_network():
    camera, rng = settled(), np.random.default_rng(0)
    for step in range(60):
        cloud = 1 - 0.35 * np.exp(-(((np.arange(160) + 80 - 5 * step) / 45) ** 2))[:, None]
        noise = 1 + rng.normal(0, 0.02, ROOM.shape)
        assert camera.show(picture=lit(ROOM, cloud * noise * rng.uniform(0.97, 1.03))) == []
    assert not camera.windows


@pytest.mark.parametrize("light", [0.5, 1.25, (0.8, 0.7, 0.55)])
def test_a_switched_light_neither_makes_a_subject_nor_loses_one(light):
    camera = settled()
    assert camera.show(picture=lit(ROOM, np.array(light)), times=3) == [] and not camera.windows
    for picture in (with_things(ROOM, SITTER), lit(with_things(ROOM, SITTER), np.array(light))) * 2:
        assert camera.show(picture=picture, times=3) == [PERSON]
    assert camera.show(times=3) == []


def test_the_background_outlasts_a_night():
    camera = settled()
    camera.show(SITTER)
    assert camera.show(picture=lit(ROOM, 0.02), times=50) == [] and camera.watcher.dark
    assert camera.show(SITTER, elapsed_ms=-1) == [PERSON] and camera.subjects[0][3:] == [60, 64, 36, 112]


def test_a_thing_that_is_left_becomes_background():
    camera, box = settled(), (GREEN, 100, 60, 24, 24)
    assert camera.show(box, times=6) == [] and camera.windows
    camera.windows.clear()
    assert camera.show(box, times=50) == [] and not camera.windows and not camera.watcher.unsure


def test_one_wrong_answer_does_not_change_a_label():
    camera = settled()
    camera.show(SITTER, times=40)
    for wrong in (ANIMAL, NOTHING):
        answers = iter([wrong] + [PERSON] * 100)
        camera.answer = lambda window, answers=answers: next(answers)
        assert all(camera.show(SITTER) == [PERSON] for _ in range(150))


def test_a_wrong_subject_does_not_last():
    camera, box = settled(), (GREEN, 100, 60, 24, 24)
    camera.answer = lambda window: PERSON
    assert camera.show(box) == [PERSON]
    camera.answer = by_colour
    assert camera.show(box, times=30) == []


def test_the_hosts_commit_replaces_the_nodes_verdict():
    for commit, expected in (((ANIMAL, CERTAIN), [ANIMAL]), ((NOTHING, CERTAIN), []), ((PERSON, 1700), [])):
        camera = settled()
        camera.commit = commit
        assert camera.show(SITTER) == expected


@pytest.mark.parametrize("left", [8, 64, 120])
def test_a_subject_that_is_there_at_boot_is_found_and_leaves_no_ghost(left):
    camera, sitter = Camera(), (RED, left, 32, 32, 72)
    assert camera.show(sitter, times=2) == [PERSON]
    assert all(camera.show(sitter) == [PERSON] for _ in range(100))
    assert camera.show(times=3) == []
    camera.windows.clear()
    assert camera.show(times=20) == [] and not camera.windows


def test_what_a_search_found_must_move_some_time():
    camera = Camera(lambda window: PERSON)
    assert camera.show() == [PERSON]
    assert camera.show(times=300) == []


def test_a_still_thing_that_only_looks_like_a_person_is_soon_dropped():
    camera = Camera()
    camera.commit = PERSON, round(0.95 * CERTAIN)
    assert camera.show() == [PERSON]
    assert camera.show(times=10) == []


@pytest.mark.parametrize(("top", "first"), [(100, []), (60, [ANIMAL])])
def test_a_doubtful_sliver_at_the_edge_needs_a_second_look(top, first):
    camera, thing = Camera(), (BLUE, 40, top, 24, 20)
    camera.show(times=3)
    camera.commit = ANIMAL, round(0.8 * CERTAIN)
    assert camera.show(thing) == first
    assert camera.show(thing, times=2) == [ANIMAL]


def test_someone_who_sits_down_does_not_turn_into_a_vehicle():
    camera = Camera(parked=ANIMAL)
    camera.show(times=3)
    assert camera.show(SITTER) == [PERSON]
    camera.answer = lambda window: ANIMAL
    assert all(camera.show(SITTER) == [PERSON] for _ in range(300))


def test_a_vehicle_that_is_there_at_boot_is_parked():
    camera = Camera(parked=ANIMAL)
    assert camera.show((BLUE, 64, 32, 32, 72), times=3) == []
    assert camera.show((BLUE, 64, 32, 32, 72), (BLUE, 8, 8, 24, 16)) == [ANIMAL]


def test_a_trigger_that_shows_no_region_starts_a_search():
    camera = settled()
    camera.show(triggered=True)
    assert camera.windows


def test_after_the_view_has_changed_altogether_the_next_capture_is_judged_against_it():
    camera, elsewhere = settled(), room(seed=5)
    assert camera.show(picture=elsewhere) == []
    assert camera.show((BLUE, 80, 80, 16, 12), picture=elsewhere) == [ANIMAL]
    assert camera.subjects[0][3:] == [120, 160, 24, 24]


@pytest.mark.parametrize("turns", range(4))
def test_windows_boxes_and_zones_are_upright(turns):
    """The sensor lies on its side, so it sees the upright scene turned anticlockwise."""
    upright = np.rot90(ROOM, -turns)
    height, width, _ = upright.shape
    person = (RED, width // 10, height // 10, width // 5, height // 5)
    hat = (GREEN, width // 10, height // 10, width // 5, height // 15)
    ignored = (BLUE, width * 6 // 10, height * 6 // 10, width // 5, height // 5)
    camera = settled(rotate=90 * turns, ignore=[(120, 120, 120, 96)])
    assert camera.show(picture=np.rot90(with_things(upright, person, hat, ignored), turns), times=3) == [
        PERSON
    ]
    assert camera.subjects[0][3:] == [24, 24, 48, 48]
    _, green, _ = np.moveaxis(camera.windows[0].astype(int), -1, 0)
    rows, _ = np.nonzero(green - camera.windows[0][..., 0] > 80)
    assert len(rows) > 0 and rows.max() < 16


def test_subjects_and_background_survive_deep_sleep():
    camera = settled()
    camera.show(SITTER, times=10)
    subjects = camera.subjects
    for _ in range(40):
        saved = bytearray(4096)
        assert camera.watcher.save(saved) == Watcher.STATE_BYTES and not any(saved[Watcher.STATE_BYTES :])
        camera = Camera()
        camera.watcher.restore(saved)
        assert camera.show(SITTER, elapsed_ms=60_000) == [PERSON] and not camera.changed
        assert len(camera.windows) <= 1 and not camera.watcher.best_moment
    assert [subject[:2] + subject[3:] for subject in camera.subjects] == [subjects[0][:2] + subjects[0][3:]]
    assert camera.show(elapsed_ms=60_000) == [] and camera.changed
