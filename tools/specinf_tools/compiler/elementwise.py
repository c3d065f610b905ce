"""Generates the kernels that compute value by value: tables, arithmetic, clamping and softmax."""

from collections.abc import Callable
from dataclasses import replace
from math import gcd

import numpy as np

from specinf_host.model.graph import Graph, Kind, Operator, Tensor
from specinf_host.model.operators import (
    FRACTION_BITS,
    add_terms,
    evaluate,
    float_terms,
    prelu_terms,
    rescaling,
)
from specinf_tools.compiler.assembler import Assembler, Cursor
from specinf_tools.compiler.operands import LR, R0, R1, R2, R3, R4, R5, REGISTERS, Register, four_times

_GROUP = 4  # values at a time, so that their loads follow each other
_TERMS = REGISTERS[9:12]  # hold the constants of an operator's arithmetic
_SPARE = REGISTERS[12]


def has_table(operator: Operator) -> bool:
    """Whether each output of an operator that works value by value depends on a single byte."""
    variables = operator.variables
    constants = [tensor for tensor in operator.inputs if tensor.values is not None]
    one_byte = len(variables) == 1 and variables[0].dtype != "float32"
    return one_byte and all(tensor.size == 1 for tensor in constants)


def table(operator: Operator) -> bytes:
    """The output for each byte of input."""
    single = {tensor: replace(tensor, shape=(1,)) for tensor in (*operator.inputs, operator.output)}
    operator = replace(
        operator, inputs=tuple(single[each] for each in operator.inputs), output=single[operator.output]
    )
    every_byte = np.arange(256, dtype=np.uint8).view(operator.variables[0].dtype)
    return evaluate(Graph.of(operator), every_byte[:, None])[0].tobytes()


def lookup_kernel(output: Tensor) -> bytes:
    """Arguments: input, output and `table`."""
    asm, width = Assembler(), output.nbytes // output.size
    reader, writer, entries, count = Cursor(asm, R0), Cursor(asm, R1), R2, R3
    values = REGISTERS[4:][: gcd(output.size, _GROUP)]
    load, store = (asm.ldrb, asm.strb) if width == 1 else (asm.ldr, asm.str_)

    def look_up() -> None:
        for place, value in enumerate(values):
            asm.ldrb(value, reader[place])
        for value in values:
            load(value, entries[value << width.bit_length() - 1])
        for place, value in enumerate(values):
            store(value, writer[place * width])

    with asm.function():
        asm.unrolled(
            output.size // len(values), count, {reader: len(values), writer: len(values) * width}, look_up
        )
    return asm.assemble()


def quantise_kernel(output: Tensor) -> bytes:
    """Arguments: float32 input, and output. It scales each mantissa in integers, as `float_terms` says."""
    asm = Assembler()
    reader, writer = Cursor(asm, R0), Cursor(asm, R1)
    count, bits, value, shift, multiplier, top, leading_one, low = REGISTERS[2:10]

    def quantise() -> None:
        asm.ldr(bits, reader[0])
        asm.orr(value, leading_one, bits << 8)
        asm.umull(low, value, value, multiplier)
        asm.ubfx(shift, bits, 23, 8)
        asm.sub(shift, top, shift)
        asm.usat(shift, 8, shift)
        asm.lsrs(value, value, shift)
        asm.eor(value, value, bits >> 31)
        asm.add(value, value, 2 * output.zero_point + 1)
        asm.ssat(value, 8, value >> 1)
        asm.strb(value, writer[0])

    with asm.function():
        for register, term in zip(
            (multiplier, top, leading_one), (*float_terms(output), 1 << 31), strict=True
        ):
            asm.mov(register, term)
        asm.unrolled(output.size, count, {reader: 4, writer: 1}, quantise)
    return asm.assemble()


def binary_kernel(operator: Operator) -> bytes:
    """Arguments: the two inputs, and the output."""
    asm = Assembler()
    cursors = left, right, output = [Cursor(asm, register) for register in (R0, R1, R2)]
    period = min(tensor.size for tensor in operator.inputs)
    repeats, group = operator.output.size // period, gcd(period, 2)
    pairs = [REGISTERS[4:6], REGISTERS[6:8]][:group]

    def some_values() -> None:
        for place, (a, b) in enumerate(pairs):
            asm.ldrsb(a, left[place])
            asm.ldrsb(b, right[place])
        for place, (a, b) in enumerate(pairs):
            combine(a, b)
            asm.strb(a, output[place])

    with asm.function():
        combine = _start_arithmetic(asm, operator)
        with asm.repeat(repeats, LR):
            asm.unrolled(period // group, R3, dict.fromkeys(cursors, group), some_values, repeats)
            for cursor, tensor in zip(cursors, (*operator.inputs, operator.output), strict=True):
                cursor.move_to(-period if tensor.size == period else 0)
    return asm.assemble()


def _start_arithmetic(asm: Assembler, operator: Operator) -> Callable[[Register, Register], None]:
    """Loads the operator's constants. Returns what emits `a = operator(a, b)`."""
    first, second, offset = _TERMS

    def centre(*operands: Register) -> None:
        for operand, tensor in zip(operands, operator.inputs, strict=True):
            asm.sub(operand, operand, tensor.zero_point)

    def add(a: Register, b: Register) -> None:
        asm.mla(a, a, first, offset)
        asm.mla(a, b, second, a)
        asm.ssat(a, 8, a >> bits)

    def multiply(a: Register, b: Register) -> None:
        centre(a, b)
        asm.mul(a, a, b)
        if factors.shift:
            asm.mov(a, a << factors.shift)
        asm.smmla(a, a, first, second)
        asm.ssat(a, 8, a >> FRACTION_BITS)

    def prelu(a: Register, b: Register) -> None:
        centre(a, b)
        asm.usat(_SPARE, 31, a)  # the part above zero, which leaves the part below it
        asm.sub(a, a, _SPARE)
        asm.mul(a, a, b)
        asm.mla(a, a, second, offset)
        asm.mla(a, _SPARE, first, a)
        asm.ssat(a, 8, a >> bits)

    def choose(a: Register, b: Register) -> None:
        asm.ssub8(_SPARE, a, b)
        asm.sel(a, *((a, b) if operator.kind == Kind.MAXIMUM else (b, a)))

    match operator.kind:
        case Kind.ADD | Kind.SUB:
            (*terms, bits), combine = add_terms(operator), add
        case Kind.PRELU:
            (*terms, bits), combine = prelu_terms(operator), prelu
        case Kind.MUL:
            factors = rescaling(operator)
            terms, combine = [factors.multipliers.item(), factors.offsets.item()], multiply
        case _:
            terms, combine = [], choose
    for register, term in zip(_TERMS, terms, strict=False):
        asm.mov(register, term)
    return combine


def clamp_kernel(size: int, low: int, high: int) -> bytes:
    """Clamps its argument in place, for an activation that saturating to int8 does not give for free."""
    asm = Assembler()
    values, count, word, spare, lows, highs = R0, R1, R2, R3, R4, R5
    with asm.function():
        asm.mov(lows, four_times(low))
        asm.mov(highs, four_times(high))
        with asm.repeat(-(-size // 4), count):
            asm.ldr(word, values[0])
            asm.ssub8(spare, word, lows)
            asm.sel(word, word, lows)
            asm.ssub8(spare, word, highs)
            asm.sel(word, highs, word)
            asm.str_(word, values.post(4))
    return asm.assemble()


def softmax_kernel(operator: Operator) -> bytes:
    """Arguments: logits, output, and `softmax_odds` as uint16."""
    asm = Assembler()
    logits, output, table, count, rows_left, best, odds, total, half, logit = REGISTERS[:10]
    classes = operator.output.shape[-1]

    def look_up_odds() -> None:
        asm.ldrsb(logit, logits.post(1))
        asm.sub(odds, best, logit)
        asm.ldrh(odds, table[odds << 1])

    with asm.function(), asm.repeat(operator.output.size // classes, rows_left):
        asm.mov(best, -128)
        with asm.repeat(classes, count):
            asm.ldrsb(logit, logits.post(1))
            asm.cmp(logit, best)
            with asm.unless("le"):
                asm.mov(best, logit)
        asm.sub(logits, logits, classes)

        asm.mov(total, 0)
        with asm.repeat(classes, count):
            look_up_odds()
            asm.add(total, total, odds)
        asm.sub(logits, logits, classes)

        asm.mov(half, total >> 1)
        with asm.repeat(classes, count):
            look_up_odds()
            asm.add(odds, half, odds << 8)
            asm.sdiv(odds, odds, total)
            asm.sub(odds, odds, 128)
            asm.ssat(odds, 8, odds)
            asm.strb(odds, output.post(1))
    return asm.assemble()
