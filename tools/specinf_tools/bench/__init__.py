"""The benchmarks, one verb each."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click


def data_option(help: str, required: bool = True, file_okay: bool = False) -> Callable[[Any], Any]:
    """Where a benchmark finds the reference data."""
    kind = click.Path(exists=True, file_okay=file_okay, path_type=Path)
    return click.option(
        "--data", envvar="SPECINF_DATA", show_envvar=True, required=required, type=kind, help=help
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Names in the first column, and figures in the others. No figure is cut to fit the terminal."""
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(heading, justify="right") for heading in headings[1:])
    table = Table(headings[0], *figures, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(width=200).print(table)
