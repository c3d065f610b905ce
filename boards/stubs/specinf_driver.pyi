"""The one driver that `bundle` chose."""

from specinf_boards.base import BaseBoard

Board: type[BaseBoard]
