"""Chooses which layers run together, a band of rows at a time, so that wide maps never exist whole.

A segment is a run of layers that each need only nearby rows of their inputs. For each band, every layer of
the segment computes the rows that the later ones are about to need. A tensor that only the segment uses is
kept as a window of rows, which slides down between bands, so nothing is computed twice.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

from specinf_host.model.graph import BINARY, SLIDING, UNARY, Graph, Kind, Operator, Tensor
from specinf_tools.compiler.lowering import is_tiled, padded_bytes

SMALL_ENOUGH_BYTES = 52 * 1024  # below this, bands are not worth their time
SLACK = 1.1  # times the least memory possible, which may be spent on fewer bands
MOST_LAYERS = 10  # in a segment
BAND_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32)
CALL_CYCLES = 200
WEIGHT_CYCLES = 8  # to widen and transform one


@dataclass(frozen=True)
class Strip:
    """The part of an operator that computes some rows of its output."""

    operator: Operator
    rows: range
    first_kept: int  # the first row of the output that later layers still need

    @property
    def input_rows(self) -> range:
        return _input_rows(self.operator, self.rows)

    def by_itself(self) -> Operator:
        """As an operator on tensors that have only these rows."""
        operator, rows = self.operator, self.input_rows
        cut = {tensor: _with_rows(tensor, rows) for tensor in inputs_by_row(operator)}
        strip = replace(operator, output=_with_rows(operator.output, self.rows))
        strip = replace(strip, inputs=tuple(cut.get(tensor, tensor) for tensor in operator.inputs))
        if operator.kind not in SLIDING:
            return strip
        (top, _), (left, _) = operator.padding
        return replace(strip, before=(rows.start + top - self.rows.start * operator.stride[0], left))


@dataclass(frozen=True)
class Segment:
    operators: Sequence[Operator]
    bands: int  # 1 for a single operator that runs whole
    inner: frozenset[Tensor]  # made and used only here
    spent: frozenset[Tensor]  # used here for the last time
    whole_bytes: int  # of every other tensor that is alive at some time in the segment

    @cached_property
    def strips(self) -> list[Strip]:
        """In the order in which they run.

        Each band is planned backwards. An operator whose output leaves the segment owes its share of the
        rows, and any other owes the rows that its readers have just asked for, less those that it has made.
        """
        done: Counter[Tensor] = Counter()
        strips: list[Strip] = []
        for band in range(1, self.bands + 1):
            needed: Counter[Tensor] = Counter()
            kept: dict[Tensor, int] = {}
            wanted = []
            for operator in reversed(self.operators):
                output, height = operator.output, operator.output.shape[0]
                stop = needed[output] if output in self.inner else -(-height // self.bands) * band
                rows = range(done[output], min(max(stop, needed[output], done[output]), height))
                sources = _input_rows(operator, rows)
                for tensor in inputs_by_row(operator):
                    needed[tensor] = max(needed[tensor], sources.stop if rows else 0)
                    kept[tensor] = min(kept.get(tensor, sources.start), sources.start)
                if rows:
                    wanted.append(
                        Strip(operator, rows, min(kept[output], rows.start) if output in self.inner else 0)
                    )
                    done[output] = rows.stop
            strips += reversed(wanted)
        return strips

    @cached_property
    def windows(self) -> dict[Tensor, int]:
        """The bytes that each inner tensor takes."""
        sizes = dict.fromkeys(self.inner, 0)
        for strip in self.strips if self.inner else ():
            if (output := strip.operator.output) in sizes:
                sizes[output] = max(sizes[output], (strip.rows.stop - strip.first_kept) * row_bytes(output))
        return sizes

    @cached_property
    def working_bytes(self) -> int:
        """What is in use while an operator computes, without its scratch."""
        if self.bands > 1:
            tallest = {
                strip.operator: strip for strip in sorted(self.strips, key=lambda each: len(each.rows))
            }
            copies = (padded_bytes(strip.by_itself()) for strip in tallest.values())
            return self.whole_bytes + sum(self.windows.values()) + max(copies)
        [operator] = self.operators
        source, copy = operator.inputs[0], padded_bytes(operator)
        return self.whole_bytes + copy - (source.nbytes if copy and source in self.spent else 0)

    @cached_property
    def peak_bytes(self) -> int:
        """A padded copy is made before the output needs its room."""
        operator = self.operators[0]
        copying = self.whole_bytes + padded_bytes(operator) - operator.output.nbytes
        return max(self.working_bytes, copying if self.bands == 1 else 0)

    @property
    def overhead(self) -> int:
        """Roughly, in cycles. A tiled convolution transforms its weights again for each band."""
        if self.bands == 1:
            return 0
        operators = (strip.operator for strip in self.strips)
        return sum(
            CALL_CYCLES + (WEIGHT_CYCLES * each.weights.values.size if each.weights and is_tiled(each) else 0)
            for each in operators
        )


def segments(graph: Graph) -> list[Segment]:
    """The graph's operators, grouped to need nearly the least memory, and then to take the least time.

    It is a shortest path over the operators, found twice: first for the lowest peak, and then for the least
    overhead among the segments that stay near that peak.
    """
    candidates = _Candidates(graph)
    whole = [candidates.segment(index, index + 1, 1) for index in range(len(graph.operators))]
    too_large = [index for index, each in enumerate(whole) if each.peak_bytes > SMALL_ENOUGH_BYTES]
    if not too_large:
        return whole
    ending = [[each, *candidates.banded(index + 1, too_large)] for index, each in enumerate(whole)]
    least, _ = _best_chain(ending, lambda so_far, segment: max(so_far, segment.peak_bytes))
    limit = max(SLACK * least, SMALL_ENOUGH_BYTES)
    return _best_chain(
        ending, lambda so_far, each: so_far + each.overhead if each.peak_bytes <= limit else inf
    )[1]


def inputs_by_row(operator: Operator) -> list[Tensor]:
    """The inputs of which a strip takes only some rows. Any other is as short as a pixel, and repeats."""
    return [
        each
        for each in operator.variables
        if operator.kind not in BINARY or each.size == operator.output.size
    ]


def row_bytes(tensor: Tensor) -> int:
    return tensor.nbytes // tensor.shape[0]


class _Candidates:
    def __init__(self, graph: Graph) -> None:
        self.operators = graph.operators
        # When each buffer is first and last used. A reshaped tensor is the buffer of its source.
        self.made = dict.fromkeys(graph.inputs, -1)
        self.last_used = dict(self.made)
        owners: dict[Tensor, Tensor] = {}
        for time, operator in enumerate(graph.operators):
            sources = [owners.get(tensor, tensor) for tensor in operator.variables]
            self.last_used |= dict.fromkeys(sources, time)
            if operator.kind == Kind.RESHAPE:
                owners[operator.output] = sources[0]
            else:
                self.made[operator.output] = self.last_used[operator.output] = time
        self.last_used |= {owners.get(tensor, tensor): len(graph.operators) for tensor in graph.outputs}

    def segment(self, start: int, stop: int, bands: int) -> Segment:
        alive = {
            tensor for tensor, made in self.made.items() if made < stop and self.last_used[tensor] >= start
        }
        spent = frozenset(tensor for tensor in alive if self.last_used[tensor] < stop)
        inner = frozenset(each for each in spent if start <= self.made[each] < self.last_used[each])
        whole_bytes = sum(tensor.nbytes for tensor in alive - inner)
        return Segment(self.operators[start:stop], bands, inner, spent, whole_bytes)

    def banded(self, stop: int, too_large: Sequence[int]) -> Iterator[Segment]:
        """Those that end just before `stop`, and hold an operator that is too large."""
        for start in reversed(range(max(stop - MOST_LAYERS, 0), stop)):
            if not _works_by_row(self.operators[start]):
                return
            if any(index in range(start, stop) for index in too_large):
                height, segment = self.operators[stop - 1].output.shape[0], self.segment(start, stop, 1)
                yield from (replace(segment, bands=bands) for bands in BAND_COUNTS if bands <= height)


def _best_chain(
    ending: Sequence[Sequence[Segment]], extended: Callable[[float, Segment], float]
) -> tuple[float, list[Segment]]:
    """The segments that cover every operator at the least cost, given those that end at each."""
    best: list[tuple[float, list[Segment]]] = [(0, [])]
    for choices in ending:
        last = min(choices, key=lambda segment: extended(best[-len(segment.operators)][0], segment))
        cost, chain = best[-len(last.operators)]
        best.append((extended(cost, last), [*chain, last]))
    return best[-1]


def _works_by_row(operator: Operator) -> bool:
    kind, shape = operator.kind, operator.output.shape
    if len(shape) != 3 or shape[0] == 1:
        return False
    if kind in BINARY:
        return all(
            each.size <= shape[-1] or (each.shape == shape and each.values is None)
            for each in operator.inputs
        )
    if kind == Kind.CONCATENATION:
        return operator.options["axis"] == -1 and all(tensor.values is None for tensor in operator.inputs)
    return kind in (*SLIDING, *UNARY, Kind.SOFTMAX)


def _input_rows(operator: Operator, rows: range) -> range:
    if operator.kind not in SLIDING:
        return rows
    (top, _), _ = operator.padding
    first, last = (row * operator.stride[0] - top for row in (rows.start, rows.stop - 1))
    return range(max(first, 0), min(last + operator.window[0], operator.inputs[0].shape[0]))


def _with_rows(tensor: Tensor, rows: range) -> Tensor:
    return replace(tensor, shape=(len(rows), *tensor.shape[1:]))
