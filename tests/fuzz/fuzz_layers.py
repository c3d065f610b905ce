"""Coverage-guided fuzzing of the layer decoder:

PYTHONPATH=tests python tests/fuzz/fuzz_layers.py -max_total_time=600
"""

import sys

import atheris

with atheris.instrument_imports(include=["specinf_host.codec"]):
    from support.codecs import survive

atheris.Setup(sys.argv, survive)
atheris.Fuzz()
