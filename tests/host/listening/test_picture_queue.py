import asyncio
from contextlib import closing
from pathlib import Path

import pytest

from specinf_host import Observer, Photo, Record
from specinf_host.codec import Codec
from specinf_host.events import iso_time
from specinf_host.listening.pictures import PictureQueue
from specinf_host.messages import Picture
from specinf_host.model import Model
from specinf_host.outputs.clock import HostClock
from specinf_host.outputs.records import Recorder
from specinf_host.visits import pictures
from support.visiting import OPTIONS

MODEL = Model.load("visitors")
TILES = 20


@pytest.fixture(scope="module")
def photo_of():
    with Record(Path(__file__).parents[1] / "outputs/record_format_2.db") as record:
        *_, data = (
            heard.item.data for heard in record.heard(kinds=["picture"]) if isinstance(heard.item, Picture)
        )
    return lambda visit: Photo(
        visit, "lawn", "person", iso_time(0), pictures.Decoding(data, Codec.load(MODEL))
    )


def test_other_work_goes_on_between_the_tiles_of_a_picture(photo_of, monkeypatch):
    happened, decode_tile = [], pictures._decode_tile
    monkeypatch.setattr(pictures, "_decode_tile", lambda *tile: happened.append("#") or decode_tile(*tile))

    class Album(Observer):
        def photo(self, photo, now):
            happened.append(photo.visit if photo.jpeg else "?")

    async def scene():
        queue = PictureQueue(Album(), HostClock(), keep=lambda photo: None)
        decoding = asyncio.create_task(queue.keep_decoding())
        for visit in "aab":
            queue.photo(photo_of(visit), 0)
        while "a" not in happened:
            happened.append(".")
            await asyncio.sleep(0)
        decoding.cancel()
        queue.finish()

    asyncio.run(scene())
    assert "".join(happened) == ".#" * TILES + ".a" + "#" * TILES + "b"


def test_a_picture_that_a_killed_listener_left_waiting_is_decoded_by_the_next(photo_of, tmp_path):
    with closing(Recorder(tmp_path / "r.db", OPTIONS)) as recorder:
        recorder.model("lawn", MODEL, 0)
        PictureQueue(recorder, HostClock(), recorder.keep_undecoded).photo(photo_of("a"), 0)
    Recorder(tmp_path / "r.db", OPTIONS).close()
    with Record(tmp_path / "r.db") as record:
        assert (record.picture("a"), record.undecoded()) == (photo_of("a").jpeg, [])
