import io
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from specinf_host.events import Notice, Photo, Visit
from specinf_host.messages import Booted, Gone, InView, Picture, Recalled, Silent, Subject
from specinf_host.visits import Visits

LABELS = ["nothing", "person", "animal"]
PERSON, ANIMAL = 1, 2
HOLD_S = 30
EPOCH = 1_800_000_000


def view(at, *labels, age_s=0.0, boot="boot"):
    subjects = tuple(Subject(number, label, 0.9, (0, 0, 1, 1)) for number, label in enumerate(labels))
    return at + age_s, InView(f"{boot}-{at}", subjects, age_s)


def play(*timed, until=1e6):
    """What is said, each with the host's time of saying it."""
    visits = Visits("porch", LABELS, None, HOLD_S, lambda now: EPOCH + now)
    said = []
    for at, message in [*timed, (until, None)]:
        while (wake_s := visits.wake_s) < at:
            said += [(wake_s, each) for each in visits.handle(None, wake_s)]
        said += [(at, each) for each in visits.handle(message, at)]
    return said


def story(said):
    return [
        (each.kind, each.label, datetime.fromisoformat(each.time).timestamp() - EPOCH, each.count)
        for _, each in said
        if isinstance(each, Visit)
    ]


def test_a_visit_spans_absences_shorter_than_the_hold_and_counts_the_most_at_once():
    said = play(view(10, PERSON), view(12, PERSON, PERSON), view(14), view(40, PERSON), view(50))
    assert story(said) == [("arrive", "person", 10, 1), ("leave", "person", 50, 2)]
    assert [at for at, _ in said] == [10, 50 + HOLD_S]
    assert said[0][1].visit == said[1][1].visit
    assert list(said[0][1].fields()) == ["kind", "visit", "node", "label", "time", "count"]


def test_each_label_has_its_own_visits():
    said = play(view(0, PERSON), view(5, PERSON, ANIMAL), view(9, PERSON), view(100), view(200, ANIMAL))
    assert story(said) == [
        ("arrive", "person", 0, 1),
        ("arrive", "animal", 5, 1),
        ("leave", "animal", 9, 1),
        ("leave", "person", 100, 1),
        ("arrive", "animal", 200, 1),
    ]
    assert len({each.visit for _, each in said}) == 3


def test_a_moment_under_another_label_makes_no_visit_but_a_lasting_one_does():
    brief = play(view(0, PERSON), view(2, ANIMAL), view(4, PERSON), view(20))
    assert story(brief) == [("arrive", "person", 0, 1), ("leave", "person", 20, 1)]
    lasting = play(view(0, ANIMAL), view(2, PERSON), view(100))
    assert story(lasting) == [
        ("arrive", "animal", 0, 1),
        ("arrive", "person", 2, 1),
        ("leave", "animal", 2, 1),
        ("leave", "person", 100, 1),
    ]


@given(
    st.lists(
        st.tuples(st.integers(1, 80), st.lists(st.sampled_from([PERSON, ANIMAL]), max_size=3)), max_size=30
    ),
    st.sampled_from([1 / 64, 100]),
)
def test_stored_captures_give_the_visits_that_live_ones_would(steps, pause_s):
    times = [sum(gap for gap, _ in steps[: index + 1]) + index / 8 for index in range(len(steps))]
    live = [view(at, *labels) for at, (_, labels) in zip(times, steps, strict=True)]
    late = [
        view(at, *labels, age_s=86400 + index * pause_s - at)
        for index, (at, (_, labels)) in enumerate(zip(times, steps, strict=True))
    ]
    now = view(90_000, *steps[-1][1]) if steps else view(90_000)
    assert [each for _, each in play(*late, now)] == [each for _, each in play(*live, now)]


def test_silence_ends_a_visit_at_the_last_sign_of_life_unless_the_node_is_soon_back():
    (_, arrive), (_, leave) = said = play(view(0, PERSON), view(60, PERSON), (100, Silent()))
    assert story(said)[1] == ("leave", "person", 60, 1)
    assert leave.estimated and not arrive.estimated
    back = play(
        view(0, PERSON), (10, Silent()), (11, Booted("next")), view(12, PERSON, boot="next"), view(90)
    )
    assert story(back) == [("arrive", "person", 0, 1), ("leave", "person", 90, 1)]


def amendments(said):
    notices = (each.details for _, each in said if isinstance(each, Notice))
    return [(each["amends"], datetime.fromisoformat(each["time"]).timestamp() - EPOCH) for each in notices]


SILENCED = view(0, PERSON), view(60, PERSON), (100, Silent())


def test_a_stored_view_amends_a_leave_that_was_estimated_from_silence():
    said = play(*SILENCED, view(300, age_s=5000), view(5301))
    assert story(said) == [("arrive", "person", 0, 1), ("leave", "person", 60, 1)]
    assert amendments(said) == [(said[0][1].visit, 300)]
    in_time = play(*SILENCED, view(95, age_s=10))
    assert (story(in_time)[1], in_time[1][1].estimated) == (("leave", "person", 95, 1), False)


@pytest.mark.parametrize("stored", [[view(600, PERSON)], [view(300), view(310, PERSON)]])
def test_a_visit_that_went_on_through_a_silence_is_continued(stored):
    said = play(*SILENCED, *stored, view(700))
    first, _, again, last = (each for _, each in said)
    assert story(said)[3] == ("leave", "person", 700, 1)
    assert again.visit == last.visit != first.visit == again.continues == last.continues


@pytest.mark.parametrize(("at", "boot"), [(300, "next"), (5000, "boot")], ids=["power lost", "asleep"])
def test_a_node_that_was_not_looking_neither_amends_nor_continues(at, boot):
    for labels in ((), (PERSON,)):
        said = play(*SILENCED, view(at, *labels, boot=boot))
        assert not amendments(said) and not said[-1][1].continues


@pytest.mark.parametrize(("at", "estimated", "continues"), [(500, True, 1), (80, False, 1), (500, False, 0)])
def test_a_new_run_continues_a_visit_that_was_going_on_or_in_its_hold(at, estimated, continues):
    recalled = Recalled("boot-0-1", "person", 2, EPOCH, EPOCH + 60, estimated)
    ((_, arrive),) = play((70, recalled), view(at, PERSON))
    assert (arrive.continues, arrive.count) == (("boot-0-1", 2) if continues else (None, 1))


def test_a_mere_sign_of_life_does_not_date_a_leave_that_another_host_was_told_of():
    recalled = Recalled("boot-0-1", "person", 1, EPOCH, EPOCH + 60, True)
    assert not play((70, recalled), (500, InView("boot-9", (), 0, is_change=False)))


def test_a_stored_visit_ends_when_its_node_falls_silent_after_telling_it():
    said = play(view(0, PERSON, age_s=1000), view(5, age_s=996), (2000, Silent()))
    assert (story(said)[1], said[1][0]) == (("leave", "person", 5, 1), 2000)


def test_the_end_of_a_run_ends_its_visits():
    said = play(view(0, PERSON, ANIMAL), view(5, PERSON), (9, Gone()), until=9)
    assert story(said)[2:] == [("leave", "animal", 5, 1), ("leave", "person", 9, 1)]
    assert [each.estimated for _, each in said[2:]] == [False, True]


@pytest.mark.parametrize("comes_at", [9.9, 11, 500])
def test_a_picture_finds_the_visit_of_its_capture_whenever_it_comes(comes_at):
    file = io.BytesIO()
    Image.new("RGB", (640, 480)).save(file, "JPEG")
    picture = comes_at, Picture("boot-10", comes_at - 9.9, file.getvalue())
    cut_short = 600, Picture("boot-10", 590, file.getvalue()[:-9])
    timed = [view(10, PERSON), view(20), view(100, PERSON), picture, cut_short]
    said = [each for _, each in play(*sorted(timed, key=lambda step: step[0]))]
    (photo,) = (each for each in said if isinstance(each, Photo))
    assert (photo.visit, photo.jpeg) == (said[0].visit, file.getvalue())
