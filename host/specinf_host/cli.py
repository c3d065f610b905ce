"""What both command lines share: verbs that load on use, common options and one-line errors."""

import importlib
import io
import json
import math
import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

import click

from specinf_host.errors import UserError

EXTRA_OF_MODULE = {
    "av": "video",
    "bleak": "ble",
    "keras": "train",
    "paho": "mqtt",
    "playwright": "dev",
    "sounddevice": "mic",
    "tensorflow": "train",
}

_as_json = json.JSONEncoder(allow_nan=False).encode
_model_option = partial(
    click.option, "--model", show_default=True, metavar="M", help="A shipped model's name, or a folder."
)
model_option = _model_option(default="visitors")
classifier_option = _model_option(default="cifar10")
model_or_classifier_option = _model_option(show_default="visitors, or cifar10 with --images")
moved_models_option = click.option(
    "--model", "models", multiple=True, metavar="M", help="A model of the record's, if it has moved."
)
view_port_option = click.option(
    "--view-port", type=click.IntRange(1, 65535), metavar="N", help="Show the page on this port."
)
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Print a watching node's windows too.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines and nothing else.")


def print_json(fields: Mapping[str, Any]) -> None:
    sys.stdout.write(_as_json(fields) + "\n")
    sys.stdout.flush()


class Number(click.FloatRange):
    """A range that also keeps out NaN, which no comparison does."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


class Verbs(click.Group):
    """A table of verbs, each the `command` of the module of its name, so that --help imports none."""

    def __init__(self, name: str, package: str, summary: str, verbs: Mapping[str, str]) -> None:
        super().__init__(name, help=summary, context_settings={"help_option_names": ["-h", "--help"]})
        self.package = package
        self.verbs = verbs

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.verbs)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.verbs:
            return None
        return importlib.import_module(f"{self.package}.{cmd_name.replace('-', '_')}").command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self.verbs.items()))

    def run(self) -> None:
        """Run from the process's arguments. A user's mistake exits 2 with one line."""
        # Our matrices are small, and on a busy machine BLAS's threads spend far longer waiting than working.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows a pipe would get a code page
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            sys.exit(click.version_option(package_name="specinf")(self).main(standalone_mode=False))
        except click.exceptions.NoArgsIsHelpError as error:
            click.echo(error.format_message())
        except click.UsageError as error:
            self._fail(f"{error.format_message()} See --help.")
        except UserError as error:
            self._fail(str(error))
        except click.Abort:
            sys.exit(130)
        except OSError as error:
            self._fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
        except ModuleNotFoundError as error:
            extra = EXTRA_OF_MODULE.get((error.name or "").partition(".")[0])
            if extra is None:
                raise
            self._fail(f"this needs {error.name}: in specinf's folder, run pip install '.[{extra}]'")

    def _fail(self, message: str) -> NoReturn:
        click.echo(f"{self.name}: {' '.join(message.splitlines())}", err=True)
        sys.exit(2)
