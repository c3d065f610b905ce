import os
import signal
import threading

import pytest

from specinf_tools.compiler import core

FOR_EVER = bytes.fromhex("fee7")  # b .


def test_ctrl_c_stops_a_kernel_every_time():
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    try:
        for _ in range(5):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
                core.run(FOR_EVER)
    finally:
        signal.signal(signal.SIGINT, handler)
