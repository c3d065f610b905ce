"""Coverage-guided fuzzing of the picture decoder:

PYTHONPATH=tests python tests/fuzz/fuzz_pictures.py -max_total_time=600 -len_control=0 -max_len=600
"""

import sys

import atheris

with atheris.instrument_imports(include=["specinf_host.codec", "specinf_host.visits"]):
    from specinf_host.codec import Codec
    from specinf_host.model import Model
    from specinf_host.visits.pictures import Decoding

CODEC = Codec.load(Model.load("visitors"))


def survive(data):
    picture = Decoding(data, CODEC)
    assert bool(picture.jpeg) == picture.shows_all


atheris.Setup(sys.argv, survive)
atheris.Fuzz()
