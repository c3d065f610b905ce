"""The boards' drivers as the desktop sees them. It cannot import them, so it reads their constants."""

import ast
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from specinf_host.errors import UserError
from specinf_tools.compiler.mpy import package_sources

PACKAGE = "specinf_boards.drivers"
REQUIRED = ("MACHINE", "HEAP_KB", "DISK_KB", "HAS_BLE", "LARGEST_SIDE")


@dataclass(frozen=True)
class Driver:
    module: str
    source: str
    constants: dict[str, Any]  # of its class Board; specinf_boards.base explains them

    @property
    def name(self) -> str:
        return self.module.replace("_", "-")

    @property
    def plays_back(self) -> bool:
        return self.constants.get("PLAYS_BACK", False)

    @property
    def is_linked(self) -> bool:
        return self.constants.get("LINKED", False)

    @property
    def keeps_view(self) -> bool:
        return self.constants.get("KEEPS_VIEW", False)

    @property
    def heap_blocks(self) -> list[int]:
        return [1024 * kilobytes for kilobytes in self.constants["HEAP_KB"]]

    @property
    def rom_bytes(self) -> int:
        """0 unless its bundle always goes in ROMFS."""
        return 1024 * self.constants.get("ROM_KB", 0)

    @property
    def ble_modules(self) -> tuple[str, ...]:
        return self.constants.get("BLE_MODULES", ("bluetooth", "cryptolib"))

    @classmethod
    def load(cls, name: str) -> "Driver":
        """A shipped board's driver, by its name, or a driver's file."""
        shipped = {driver.name: driver for driver in shipped_drivers()}
        path = Path(name)
        if name.lower() in shipped:
            return shipped[name.lower()]
        if path.suffix != ".py" or not path.is_file():
            raise UserError(f"no driver for {name}: give a driver's file or one of {', '.join(shipped)}")
        if not path.stem.isidentifier() or any(driver.module == path.stem for driver in shipped.values()):
            raise UserError(f"{path.name} cannot name a new driver: give it a name such as my_board.py")
        try:
            source = path.read_text(encoding="utf-8-sig")
            constants = _constants(source)
        except (SyntaxError, ValueError) as error:
            raise UserError(f"{path} is not Python in UTF-8 ({error}): mend it") from None
        if missing := [constant for constant in REQUIRED if constant not in constants]:
            raise UserError(f"{path} needs a class Board that sets {', '.join(missing)}: see docs/boards.md")
        return cls(path.stem, source, constants)

    def label(self, constant: str) -> str:
        """What the board prints beside the pin that this constant holds."""
        pin = self.constants.get(constant, constant)
        return self.constants.get("PIN_LABELS", {}).get(pin, str(pin))

    def suits(self, machine: str) -> bool:
        return machine.startswith(self.constants["MACHINE"])


def shipped_drivers() -> list[Driver]:
    drivers = (
        Driver(Path(path).stem, text, _constants(text)) for path, text in package_sources(PACKAGE).items()
    )
    return [driver for driver in drivers if driver.constants]


def driver_for(machine: str) -> Driver:
    """The driver of the board whose firmware gives this description of it."""
    for driver in shipped_drivers():
        if driver.suits(machine):
            return driver
    raise UserError(
        f"specinf has no driver for {machine!r}: write one (docs/boards.md) and give it to --board"
    )


def _constants(source: str) -> dict[str, Any]:
    constants = {}
    for definition in ast.parse(source).body:
        if isinstance(definition, ast.ClassDef) and definition.name == "Board":
            for statement in definition.body:
                if isinstance(statement, ast.Assign):
                    with suppress(ValueError):  # not a literal
                        constants[ast.unparse(statement.targets[0])] = ast.literal_eval(statement.value)
    return constants
