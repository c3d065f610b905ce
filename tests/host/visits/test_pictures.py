import io
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from specinf_host.codec import Codec
from specinf_host.model import SHIPPED, Model, frontend
from specinf_host.simulation.desktop_model import DesktopModel
from specinf_host.visits.pictures import Decoding
from specinf_node.vision.coder import LayerCoder
from specinf_node.vision.picture import PictureCoder
from specinf_tools.compiler.node_module import model_files
from support.emulator import firmware_files, start_emulator

MODEL = Model.load("cifar10")
CODEC = Codec.load(MODEL)
PHOTOGRAPH = Image.open(SHIPPED / "demo/photographs/horse/13.png").convert("RGB")
VIEW = np.array(PHOTOGRAPH.resize((160, 120), Image.Resampling.LANCZOS))


def coded(view=VIEW, most_bytes=1 << 16, **choices):
    model = DesktopModel(MODEL)
    coder = PictureCoder(model, LayerCoder(model), array("h", bytes(6144)), bytearray(2048), **choices)
    length = coder.code(bytearray(frontend.camera_bytes(view)), 2, most_bytes)
    return bytes(coder.data[:length])


def decode(data, codec):
    picture = Decoding(data, codec)
    return picture.pixels() if picture.shows_all and not picture.is_done else None


def psnr(picture, view=VIEW):
    return 10 * np.log10(255**2 / np.mean((picture - view.astype(float)) ** 2))


def test_more_bytes_give_a_better_picture_of_the_whole_view():
    data = coded()
    scores = [psnr(decode(data[: len(data) * part // 4], CODEC)) for part in (1, 2, 3, 4)]
    assert scores == sorted(scores)
    assert scores[0] > 27 and scores[-1] > 36
    assert decode(data[:100], CODEC) is None


def test_a_picture_keeps_to_its_bytes_and_is_shown_upright():
    data = coded(most_bytes=2000, rotate=90)
    assert 1400 < len(data) <= 2000
    assert psnr(np.array(Image.open(io.BytesIO(Decoding(data, CODEC).jpeg))), np.rot90(VIEW, -1)) > 29


def test_a_view_of_noise_still_fits():
    noise = np.random.default_rng(0).integers(0, 256, VIEW.shape, np.uint8)
    assert decode(coded(noise), CODEC).shape == VIEW.shape


@given(st.binary(max_size=4), st.binary(max_size=300))
def test_other_bytes_do_no_harm(header, body):
    for data in (header + body, bytes([2, 0, 4, 4]) + body):
        picture = decode(data, CODEC)
        assert picture is None or picture.shape[-1] == 3


@pytest.mark.parametrize("most_bytes", [1500, 6144])
def test_micropython_codes_the_same_bytes(most_bytes):
    files = firmware_files() | model_files(MODEL) | {"view": frontend.camera_bytes(VIEW)}
    with start_emulator(files, heap_bytes=400_000) as board:
        board.run(
            "import specinf_model as model\n"
            "from array import array\n"
            "from specinf_node.vision.coder import LayerCoder\n"
            "from specinf_node.vision.picture import PictureCoder\n"
            "coder = PictureCoder(model, LayerCoder(model), array('h', bytes(6144)), bytearray(2048))\n"
            "view = bytearray(open('view', 'rb').read())"
        )
        data = board.evaluate(f"bytes(coder.data[:coder.code(view, 2, {most_bytes})])")
    assert data == coded(most_bytes=most_bytes)
