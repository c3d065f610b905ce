"""What `bundle` writes for one node."""

SHAPE: tuple[int, int, int]
SENSOR: str | None
PERIOD_MS: int
COSTS: dict[str, int] | None
BLE_NAME: str | None
CONNECT_MS: int
KEY: bytes | None
TASK: str | None
BTHOME_KEY: bytes | None
TRIGGER: str | int | None
ROTATE: int
IGNORE: tuple[tuple[int, int, int, int], ...]
