import time

import pytest

from specinf_host.outputs.clock import HostClock


def test_the_date_holds_still_until_the_machines_own_jumps(monkeypatch):
    clock = HostClock()
    before = clock.unix(5)
    assert clock.unix(5) == before == pytest.approx(time.time() + 5, abs=1)
    wall = time.time
    monkeypatch.setattr(time, "time", lambda: wall() + 86400)
    assert clock.unix(5) == pytest.approx(before + 86400, abs=1)
