"""The benchmarks, one verb each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def data_option(help: str, required: bool = True, file_okay: bool = False) -> Callable[[Any], Any]:
    """Where a benchmark finds the reference data."""
    kind = click.Path(exists=True, file_okay=file_okay, path_type=Path)
    return click.option(
        "--data", envvar="SPECINF_DATA", show_envvar=True, required=required, type=kind, help=help
    )
