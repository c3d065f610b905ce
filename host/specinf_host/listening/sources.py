"""What `--audio` and `--windows` say: which node hears which fast stream, and where its windows lie."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from specinf_host import links
from specinf_host.errors import UserError
from specinf_host.fusion import FusionModel
from specinf_host.fusion.options import EVERY_NODE
from specinf_host.listening.audio import SoundFile
from specinf_host.listening.ports import Port

MICROPHONE = Port("mic")
LONGEST_WINDOW_S = 60

SoundSource = Port | SoundFile


def parse_sources(texts: Sequence[str], ports: Sequence[Port]) -> dict[str, SoundSource]:
    """By node, the source in each `[NODE=]mic|FILE|PORT`."""
    sources = {node: _source(source) for node, source in (_split(text, ports) for text in texts)}
    if len(sources) < len(texts):
        raise UserError("a node hears one source: give each --audio to a node of its own, as NODE=SOURCE")
    return sources


def check_sources(sources: Iterable[SoundSource], fusions: Sequence[FusionModel]) -> None:
    """Each source must suit one of the models that were given, if any were."""
    for source in sources:
        complaints = [_complaint(source, fusion) for fusion in fusions]
        if complaints and all(complaints):
            raise UserError(complaints[0])


def _complaint(source: SoundSource, fusion: FusionModel) -> str:
    """Sound can be mixed down to one channel, but nothing makes an IMU's axes of it."""
    name, wanted = fusion.model.name, fusion.fast_channels
    if not fusion.fast_hz:
        return f"the model {name} takes no sound: leave --audio out"
    channels = source.channels if isinstance(source, SoundFile) else 1 if source == MICROPHONE else wanted
    if wanted not in (1, channels):
        return f"the model {name} takes {wanted} channels, not {channels}: give --audio its sensor"
    return ""


def _split(text: str, ports: Sequence[Port]) -> tuple[str, str]:
    prefix, equals, source = text.partition("=")
    if not equals or Path(text).exists() or ("://" in prefix and Port(prefix).is_broker):
        return EVERY_NODE, text
    for port in ports:
        if prefix in (port.node, port.address):
            return port.node, source
    if any(port.is_broker for port in ports):  # its nodes are not known yet
        return prefix, source
    raise UserError(f"--audio is for {prefix}, which is none of the nodes: spell it as its port is")


def _source(text: str) -> SoundSource:
    path = Path(text)
    if Port(text) == MICROPHONE or links.scheme_of(text) or re.fullmatch(r"COM\d+", text, re.IGNORECASE):
        return Port(text)
    if path.is_char_device():
        return Port(text)
    if path.is_file():
        return SoundFile(path)
    raise UserError(f"no sound file or port at {text}: give --audio a file, a node's port, or mic")


def read_windows(path: Path) -> list[tuple[float, float]]:
    """Start and end, in seconds, from the columns so named or else from a table's only two of numbers."""
    from specinf_host.inputs.tables import read_table
    from specinf_host.inputs.timestamps import read_offsets_s

    table = read_table(path)
    start, end = table.find("start", "begin", "onset", "from"), table.find("end", "stop", "offset", "to")
    if start is None or end is None:
        numeric = [column for column in range(len(table.names)) if table.is_numeric(column)]
        if len(numeric) != 2 or any(table.names):
            raise UserError(f"{path} does not say where windows lie: name two of its columns start and end")
        start, end = numeric
    starts, ends = read_offsets_s(table, start), read_offsets_s(table, end)
    for row, (start_s, end_s) in enumerate(zip(starts, ends, strict=True)):
        if not 0 <= start_s < end_s:
            raise table.error(row, end, "does not end a window: give a start from 0 on, and a later end")
        if end_s - start_s > LONGEST_WINDOW_S:
            raise table.error(row, end, f"makes a window of over {LONGEST_WINDOW_S} s: give times in seconds")
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
