import re

import capstone
import numpy as np
import pytest
import unicorn
from hypothesis import given
from hypothesis import strategies as st

from specinf_tools.compiler import core
from specinf_tools.compiler.assembler import Assembler, Label
from specinf_tools.compiler.operands import LR, R0, R1, R2, R3, R4, R9, R12, SP

DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
DISASSEMBLER.syntax = capstone.CS_OPT_SYNTAX_NOREGNAME

THREE_REGISTERS = """and_ bic orr eor rsb subs ands add sub mul smulbb smuad sdiv sadd16 ssub16 ssub8 sel
    sxtab16 sxtab pkhbt lsl lsrs uadd8 uqadd8 uhadd8 shadd8 usub8 uqsub8 uhsub8 usad8"""
FOUR_REGISTERS = "mla mls smlabb smlabt smlad smlsd smmla usada8"
ADDRESSES = {
    R1[4]: "[r1, #4]",
    R12[4095]: "[r12, #4095]",
    R1[-8]: "[r1, #-8]",
    SP[8]: "[sp, #8]",
    R1.pre(-4): "[r1, #-4]!",
    R1.post(255): "[r1], #255",
    R1[R9 << 2]: "[r1, r9, lsl #2]",
}
CASES = [
    *((name, (R1, R9, R3), f"{name} r1, r9, r3") for name in THREE_REGISTERS.split()),
    *((name, (R1, R9, R3, R12), f"{name} r1, r9, r3, r12") for name in FOUR_REGISTERS.split()),
    *((name, (R9, R3.ror(8)), f"{name} r9, r3, ror #8") for name in ("sxtb16", "uxtb")),
    *(
        (name, (R2, address), f"{name} r2, {text}")
        for name in ("ldr", "str_", "ldrh", "strh", "ldrb", "strb", "ldrsh", "ldrsb")
        for address, text in ADDRESSES.items()
    ),
    ("ldrd", (R0, R9, R1[1020]), "ldrd r0, r9, [r1, #1020]"),
    ("ldrd", (R0, R9, R1.post(8)), "ldrd r0, r9, [r1], #8"),
    ("strd", (R0, R9, R1.pre(-8)), "strd r0, r9, [r1, #-8]!"),
    ("ldm", (R0, [R1, R4, R9]), "ldm r0!, {r1, r4, r9}"),
    ("stm", (R0, [R1, R9], False), "stm r0, {r1, r9}"),
    ("push", ([R4, LR],), "push {r4, lr}"),
    ("pop", ([R4, R9],), "pop {r4, r9}"),
    ("mov", (R9, R1), "mov r9, r1"),
    ("mov", (R9, R1 >> 5), "asr r9, r1, #5"),
    ("add", (R9, R9, R1), "add r9, r1"),
    ("add", (R0, R9, R1.lsr(7)), "add r0, r9, r1, lsr #7"),
    ("cmp", (R9, 1020), "cmp r9, #1020"),
    ("ssat", (R9, 8, R1 >> 9), "ssat r9, #8, r1, asr #9"),
    ("usat", (R9, 8, R1), "usat r9, #8, r1"),
    ("pkhbt", (R9, R1, R2 << 7), "pkhbt r9, r1, r2, lsl #7"),
    ("ubfx", (R9, R1, 5, 6), "ubfx r9, r1, #5, #6"),
    ("bfi", (R9, R1, 5, 6), "bfi r9, r1, #5, #6"),
    ("umull", (R0, R9, R1, R2), "umull r0, r9, r1, r2"),
    ("clz", (R9, R1), "clz r9, r1"),
    ("rev", (R9, R1), "rev r9, r1"),
    ("tst", (R9, 3), "tst r9, #3"),
    ("bx", (LR,), "bx lr"),
]


def test_encodings_agree_with_a_disassembler():
    for name, operands, expected in CASES:
        asm = Assembler()
        getattr(asm, name)(*operands)
        [(_, _, mnemonic, text)] = DISASSEMBLER.disasm_lite(bytes(asm.code), 0)
        text = re.sub("0x[0-9a-f]+", lambda number: str(int(number[0], 16)), text)
        text = text.replace("r13", "sp").replace("r14", "lr")
        assert f"{mnemonic.removesuffix('.w')} {text}" == expected.replace("_", "")


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("ldr", (R0, R1[4096])),
        ("ldr", (R0, R1.post(256))),
        ("ldrd", (R0, R1, R2[2])),
        ("ldm", (R0, [R2, R1])),
        ("and_", (R0, R1, 0x101)),
        ("sxtb16", (R0, R1 << 8)),
        ("pkhbt", (R0, R1, R2 >> 8)),
    ],
)
def test_what_cannot_be_encoded_is_refused(name, operands):
    with pytest.raises(ValueError):
        getattr(Assembler(), name)(*operands)


WORDS = st.integers(-(2**31), 2**31 - 1) | st.builds(
    int.__lshift__, st.integers(-256, 255), st.integers(0, 23)
)


@given(WORDS, WORDS)
def test_any_constant_can_be_moved_and_added(first, second):
    asm = Assembler()
    with asm.function():
        asm.mov(R9, first)
        asm.add(R4, R9, second)
        asm.strd(R9, R4, R0[0])
    result = np.zeros(2, np.uint32)
    core.run(asm.assemble(), result)
    assert result.tolist() == [first % 2**32, (first + second) % 2**32]


def test_a_loop_over_a_table_is_run_and_counted():
    table, total, count, value = R1, R2, R3, R4
    asm = Assembler()
    primes = Label()
    with asm.function():
        asm.adr(table, primes)
        asm.mov(total, 0)
        with asm.repeat(3, count):
            asm.ldrb(value, table.post(1))
            asm.add(total, total, value)
        asm.str_(total, R0[0])
    asm.data(bytes([2, 3, 5]), primes)
    result = np.zeros(1, np.int32)
    cost = core.run(asm.assemble(), result)
    assert result[0] == 10
    push_and_pop, loads, taken_branches = 2 * 10, 3, 2 * 3
    assert cost == core.Cost(18, 18 + push_and_pop + loads + taken_branches)


@pytest.mark.parametrize(("address", "error"), [(R0[4], RuntimeError), (R0[-4], unicorn.UcError)])
def test_a_stray_write_is_caught(address, error):
    asm = Assembler()
    with asm.function():
        asm.str_(R0, address)
    with pytest.raises(error):
        core.run(asm.assemble(), bytearray(4))
