import pytest

from specinf_host.listening.ports import Port, parse_ports
from specinf_host.listening.sources import MICROPHONE, parse_sources


@pytest.mark.parametrize("name", ["porch", "cam:1", "mqtt:1", "barn/left", "Süd 2"])
@pytest.mark.parametrize("address", ["/dev/ttyACM0", "COM3", "ble://shed", "/dev/by-id/a=b"])
def test_a_name_stays_whole(name, address):
    ports = parse_ports([f"{name}={address}"])
    assert ports == [Port(address, name)]
    assert parse_sources([f"{name}=mic"], ports) == {name: MICROPHONE}


@pytest.mark.parametrize("address", ["mqtt://host?share=1/2", "/dev/by-id/a=b", "./a=b"])
def test_an_equals_sign_in_an_address_names_nothing(address):
    assert parse_ports([address]) == [Port(address)]
