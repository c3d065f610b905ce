"""Winograd's ways to compute neighbouring outputs of a short filter with fewer products.

Each takes sums of inputs `d`, multiplies them one by one by sums of weights `g`, and adds up the products
`m`. The usual fractions are cleared, so the outputs are exact integers, `scale` times too large. For inputs
within 255 of each other and of zero, every sum of inputs or of weights fits in 16 bits.

The functions only add, subtract and multiply by constants: they run on numbers, and on dataflow.py's values.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Transform = Callable[..., Sequence[Any]]


@dataclass(frozen=True)
class Algorithm:
    width: int  # outputs at a time
    span: int  # the inputs under them
    products: int
    scale: int
    inputs: Transform
    weights: Transform
    outputs: Transform

    @property
    def is_direct(self) -> bool:
        return self.width == 1


def direct(taps: int) -> Algorithm:
    """One output at a time. Its products are summed as they are made, which leaves one."""
    return Algorithm(1, taps, taps, 1, _unchanged, _unchanged, _unchanged)


def _unchanged(*values: Any) -> Sequence[Any]:
    return values


# Inputs and weights, as polynomials evaluated at 0, 1, -1, 2, -2 and infinity, or at some of those.


def _inputs_at_three_points(d0: Any, d1: Any, d2: Any) -> Sequence[Any]:
    return d0 - d1, d1, d2 - d1


def _inputs_at_four_points(d0: Any, d1: Any, d2: Any, d3: Any) -> Sequence[Any]:
    return d0 - d2, d1 + d2, d2 - d1, d3 - d1


def _inputs_at_five_points(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any) -> Sequence[Any]:
    odd = d3 - d1
    return 3 * (2 * (d0 - d2) + odd), 3 * (d1 + d2 - odd), 3 * (d2 - d1) - odd, odd, 3 * (d4 - d2 - 2 * odd)


def _inputs_at_six_points(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any) -> Sequence[Any]:
    even, odd = d4 - d2, 2 * (d3 - d1)
    even_at_1, odd_at_1 = 4 * (3 * d2 - even), 4 * (4 * d1 - d3)
    first, last = 3 * (4 * (d0 - d2) + even), 3 * (d5 - d3 - 2 * odd)
    return first, even_at_1 + odd_at_1, even_at_1 - odd_at_1, even + odd, even - odd, last


def _two_weights_at_three_points(g0: Any, g1: Any) -> Sequence[Any]:
    return g0, g0 + g1, g1


def _two_weights_at_four_points(g0: Any, g1: Any) -> Sequence[Any]:
    return g0, g0 + g1, g0 - g1, g1


def _two_weights_at_five_points(g0: Any, g1: Any) -> Sequence[Any]:
    at_1 = g0 + g1
    return g0, at_1, g0 - g1, at_1 + g1, g1


def _weights_at_four_points(g0: Any, g1: Any, g2: Any) -> Sequence[Any]:
    even = g0 + g2
    return g0, even + g1, even - g1, g2


def _weights_at_five_points(g0: Any, g1: Any, g2: Any) -> Sequence[Any]:
    _, at_1, at_minus_1, _ = _weights_at_four_points(g0, g1, g2)
    return g0, at_1, at_minus_1, 2 * (at_1 + g2) - g0, g2


def _weights_at_six_points(g0: Any, g1: Any, g2: Any) -> Sequence[Any]:
    _, at_1, at_minus_1, at_2, _ = _weights_at_five_points(g0, g1, g2)
    return g0, at_1, at_minus_1, at_2, 2 * (at_minus_1 + g2) - g0, g2


# Outputs, named by their count and the filter's taps.


def _two_of_three(m0: Any, m1: Any, m2: Any, m3: Any) -> Sequence[Any]:
    return m1 + m2 + 2 * m0, m1 - m2 + 2 * m3


def _three_of_three(m0: Any, m1: Any, m2: Any, m3: Any, m4: Any) -> Sequence[Any]:
    even = m1 + m2
    return even + m0 + m3, m1 - m2 + 2 * m3, even + 4 * m3 + 2 * m4


def _four_of_three(m0: Any, m1: Any, m2: Any, m3: Any, m4: Any, m5: Any) -> Sequence[Any]:
    even_1, odd_1, even_2, odd_2 = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    return even_1 + even_2 + 2 * m0, odd_1 + 2 * odd_2, even_1 + 4 * even_2, odd_1 + 8 * odd_2 + 8 * m5


def _two_of_two(m0: Any, m1: Any, m2: Any) -> Sequence[Any]:
    return m0 + m1, m1 + m2


def _three_of_two(m0: Any, m1: Any, m2: Any, m3: Any) -> Sequence[Any]:
    even = m1 + m2
    return even + 2 * m0, m1 - m2, even + 2 * m3


def _four_of_two(m0: Any, m1: Any, m2: Any, m3: Any, m4: Any) -> Sequence[Any]:
    even, odd = m1 + m2, m1 - m2
    return even + m0 + m3, odd + 2 * m3, even + 4 * m3, odd + 8 * m3 + 2 * m4


def _with_stride_2(two_taps: Algorithm) -> Algorithm:
    """The outer taps meet the even inputs as a two-tap filter. The middle tap meets the odd ones directly."""
    width, scale = two_taps.width, two_taps.scale
    twos = scale & -scale  # the factor that a shift gives for free

    def inputs(*d: Any) -> Sequence[Any]:
        return [*two_taps.inputs(*d[::2]), *(scale // twos * odd for odd in d[1::2])]

    def weights(g0: Any, g1: Any, g2: Any) -> Sequence[Any]:
        return [*two_taps.weights(g0, g2), *[g1] * width]

    def outputs(*m: Any) -> Sequence[Any]:
        return [
            outer + twos * middle
            for outer, middle in zip(two_taps.outputs(*m[:-width]), m[-width:], strict=True)
        ]

    return Algorithm(width, 2 * width + 1, two_taps.products + width, scale, inputs, weights, outputs)


_TWO_TAPS = [
    Algorithm(2, 3, 3, 1, _inputs_at_three_points, _two_weights_at_three_points, _two_of_two),
    Algorithm(3, 4, 4, 2, _inputs_at_four_points, _two_weights_at_four_points, _three_of_two),
    Algorithm(4, 5, 5, 6, _inputs_at_five_points, _two_weights_at_five_points, _four_of_two),
]
_THREE_TAPS = [
    Algorithm(2, 4, 4, 2, _inputs_at_four_points, _weights_at_four_points, _two_of_three),
    Algorithm(3, 5, 5, 6, _inputs_at_five_points, _weights_at_five_points, _three_of_three),
    Algorithm(4, 6, 6, 24, _inputs_at_six_points, _weights_at_six_points, _four_of_three),
]
BY_TAPS_AND_STRIDE = {(2, 1): _TWO_TAPS, (3, 1): _THREE_TAPS, (3, 2): list(map(_with_stride_2, _TWO_TAPS))}
