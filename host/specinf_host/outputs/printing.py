"""Events, visits and notices as lines, for people or as JSON."""

import sys
from datetime import datetime

import click

from specinf_host.cli import print_json
from specinf_host.events import Event, Notice, Report, ToUnix, Visit
from specinf_host.model import Model
from specinf_host.observer import Observer
from specinf_host.outputs.clock import unix_of

COLOUR_OF_KIND = {"speculate": "bright_black", "rollback": "yellow", "commit": "green"}


def printable(text: str) -> str:
    """Text from a node or a user, with whatever could steer a terminal spelled out as an escape."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def describe(event: Report, stayed_s: float | None = None) -> str:
    """One line for people, with colours that `click.echo` drops unless it writes to a terminal."""
    node = printable(event.node)
    if isinstance(event, Notice):
        return f"{node}  {'':7}{click.style(f'{event.kind:9}', fg='cyan')}  {printable(event.text)}"
    if isinstance(event, Visit):
        return f"{node}  {_describe_visit(event, stayed_s)}"
    columns = [
        click.style(f"{event.kind:9}", fg=COLOUR_OF_KIND[event.kind]),
        click.style(f"{printable(event.label):10}", bold=event.kind == "commit"),
        f"{event.confidence:4.0%}",
        f"exit {event.exit}" if event.exit else "",
        f"level {event.level}",
        f"{event.bytes:4} B",
        f"{event.latency_ms:4.0f} ms",
        "" if event.volts is None else f"{event.volts:.2f} V",
        event.reason or "",
        "(time estimated)" if event.estimated else "",
    ]
    return f"{node}  {f'#{event.window}':7}{'  '.join(filter(None, columns))}"


def _describe_visit(visit: Visit, stayed_s: float | None) -> str:
    label = click.style(printable(visit.label), bold=True, fg="green" if visit.kind == "arrive" else None)
    verb = "left" if visit.kind == "leave" else "is still there" if visit.continues else "arrived"
    length = "" if stayed_s is None else f" after {_length(stayed_s)}"
    crowd = f", {visit.count} at once" if visit.count > 1 else ""
    return f"{label} {verb}{length}{crowd}{' (time estimated)' if visit.estimated else ''}"


def _length(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s" if minutes else f"{rest} s"


def print_event(event: Report, as_json: bool, prefix: str = "", stayed_s: float | None = None) -> None:
    """Write one line to standard output. People also see `prefix`, such as the time of day."""
    if as_json:
        print_json(event.fields())
    else:
        click.echo(prefix + describe(event, stayed_s), sys.stdout)


class Printer(Observer):
    """Prints each report. People see the time of capture, and a watching node's windows only if `verbose`."""

    def __init__(
        self, as_json: bool, unix: ToUnix = float, verbose: bool = False, dates: bool = False
    ) -> None:
        self.watching: set[str] = set()
        self._as_json = as_json
        self._unix = unix
        self._verbose = verbose
        self._dates = dates
        self._arrivals: dict[str, float] = {}

    def model(self, node: str, model: Model, now: float) -> None:
        (self.watching.add if model.task.watches else self.watching.discard)(node)

    def event(self, event: Report, now: float) -> None:
        if self._as_json:
            print_event(event, as_json=True)
        elif self._verbose or not (isinstance(event, Event) and event.node in self.watching):
            said = self._unix(now)
            time = said if isinstance(event, Notice) or not event.time else unix_of(event.time)
            print_event(event, False, self._stamp(time, said), self._stayed_s(event, time))

    def _stamp(self, time: float, said: float) -> str:
        """What a node has kept since another day shows its date."""
        moment = datetime.fromtimestamp(time)
        is_todays = moment.date() == datetime.fromtimestamp(said).date()
        return f"{moment:%H:%M:%S}  " if is_todays and not self._dates else f"{moment:%Y-%m-%d %H:%M:%S}  "

    def _stayed_s(self, event: Report, time: float) -> float | None:
        if isinstance(event, Visit) and event.kind == "arrive" and not event.continues:
            self._arrivals[event.visit] = time
        elif isinstance(event, Visit) and event.visit in self._arrivals:
            return time - self._arrivals.pop(event.visit)
        return None
