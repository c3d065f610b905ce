"""All that a run's events depend on, beside its model and its packets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from specinf_host.errors import UserError
from specinf_host.fusion import Engine, FusionModel, Settings

EVERY_NODE = ""
LONGEST_WINDOW_S = 60


@dataclass(frozen=True)
class Options:
    settings: Settings = field(default_factory=Settings)
    hearing: Sequence[str] = ()  # the nodes that have a fast stream
    only: Sequence[str] = ()
    count: int | None = None

    def engine(self, fusion: FusionModel, node: str) -> Engine:
        fast_stream = node in self.hearing or EVERY_NODE in self.hearing
        return Engine(fusion, node, replace(self.settings, fast_stream=fast_stream))


def known_labels(wanted: Sequence[str], labels: Sequence[str]) -> list[str]:
    """The model's spelling of each label in `wanted`."""
    spellings = {label.casefold(): label for label in labels}
    for label in wanted:
        if label.strip().casefold() not in spellings:
            raise UserError(
                f"--only {label!r} is none of this model's labels: choose from {', '.join(labels)}"
            )
    return [label if label in labels else spellings[label.strip().casefold()] for label in wanted]


def read_windows(path: Path) -> list[tuple[float, float]]:
    """Start and end, in seconds, from the columns so named or else from a table's only two of numbers."""
    from specinf_host.tables import read_table, words

    table = read_table(path)
    start, end = table.find("start", "begin", "onset", "from"), table.find("end", "stop", "offset", "to")
    if start is None or end is None:
        numeric = [column for column in range(len(table.names)) if table.is_numeric(column)]
        if len(numeric) != 2 or any(table.names):
            raise UserError(f"{path} does not say where windows lie: name two of its columns start and end")
        start, end = numeric
    starts, ends = (
        table.numbers(column) / (1000 if {"ms", "milliseconds"} & {*words(table.names[column])} else 1)
        for column in (start, end)
    )
    for row, (start_s, end_s) in enumerate(zip(starts, ends, strict=True)):
        if not 0 <= start_s < end_s:
            raise table.error(row, end, "does not end a window: give a start from 0 on, and a later end")
        if end_s - start_s > LONGEST_WINDOW_S:
            raise table.error(row, end, f"makes a window of over {LONGEST_WINDOW_S} s: give times in seconds")
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
