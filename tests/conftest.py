import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the commands do
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_settings(tmp_path_factory):
    """The page's address and nodes' keys are kept apart from those of whoever runs the tests."""
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("settings"))


@pytest.fixture(scope="session")
def reference_data():
    """The folder of unpacked reference data."""
    if "SPECINF_DATA" not in os.environ:
        pytest.skip("SPECINF_DATA does not name the reference data")
    return Path(os.environ["SPECINF_DATA"])


@pytest.fixture(scope="session")
def need_program():
    """Finds a program. Without it the test skips or, under CI=true, fails."""

    def find(name):
        path = shutil.which(name)
        if path is None:
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def broker(tmp_path, need_program):
    from support.broker import Mosquitto

    broker = Mosquitto(tmp_path, need_program)
    broker.start()
    yield broker
    broker.stop()
