import pytest

from specinf_host.fusion import FusionModel
from support import toy_fusion


@pytest.fixture(scope="session")
def camera(tmp_path_factory):
    return FusionModel(toy_fusion.camera_model(tmp_path_factory.mktemp("camera"))[0])


@pytest.fixture(scope="session")
def streaming(tmp_path_factory):
    return FusionModel(toy_fusion.streaming_model(tmp_path_factory.mktemp("streaming")))
