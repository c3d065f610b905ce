"""Encodings of the ARMv7E-M instructions that kernels use. Operands come in assembly's order."""

from collections.abc import Callable, Iterable, Sequence
from operator import index

from specinf_tools.compiler.operands import PC, SP, Address, Operand, Register, Shift, Shifted, shifted

_AND, _BIC, _ORR, _ORN, _EOR, _PKH, _ADD, _SUB, _RSB = 0, 1, 2, 3, 4, 6, 8, 13, 14


def modified_immediate(value: int) -> int | None:
    """Thumb's 12-bit form of a 32-bit constant, if it has one."""
    value = index(value) & 0xFFFFFFFF
    for pattern, spread in enumerate((1, 0x00010001, 0x01000100, 0x01010101)):
        if value % spread == 0 and value // spread < 256:
            return pattern << 8 | value // spread
    zeros = value.bit_length() - 8
    return None if value % (1 << zeros) else (32 - zeros) << 7 | value >> zeros & 0x7F


def _fitted(value: int, allowed: range) -> int:
    if index(value) not in allowed:
        raise ValueError(f"{value} is outside {allowed}")
    return index(value)


def _mask(registers: Iterable[Register]) -> int:
    numbers = [register.number for register in registers]
    if len(numbers) < 2 or numbers != sorted(set(numbers)):
        raise ValueError(f"a register list takes two or more in ascending order, not {numbers}")
    return sum(1 << number for number in numbers)


def _logical(opcode: int, set_flags: bool = False) -> Callable[..., None]:
    def instruction(self: "Thumb", d: Register, n: Register, operand: Operand) -> None:
        self._data_processing(opcode, d, n, operand, set_flags)

    return instruction


def _three(first: int, second: int) -> Callable[..., None]:
    def instruction(self: "Thumb", d: Register, n: Register, m: Register) -> None:
        self.emit(first | n.number, second | d.number << 8 | m.number)

    return instruction


def _four(first: int, second: int) -> Callable[..., None]:
    def instruction(self: "Thumb", d: Register, n: Register, m: Register, addend: Register) -> None:
        self.emit(first | n.number, second | addend.number << 12 | d.number << 8 | m.number)

    return instruction


def _extend_and_add(first: int) -> Callable[..., None]:
    def instruction(self: "Thumb", d: Register, n: Register, m: Register | Shifted) -> None:
        m = shifted(m)
        rotation = _fitted(m.bits, range(0, 32 if m.kind == Shift.ROR else 1, 8)) // 8
        self.emit(first | n.number, 0xF080 | d.number << 8 | rotation << 4 | m.register.number)

    return instruction


def _extend(first: int) -> Callable[..., None]:
    return lambda self, d, m: _extend_and_add(first)(self, d, PC, m)


def _saturate(first: int, least_bits: int) -> Callable[..., None]:
    def instruction(self: "Thumb", d: Register, bits: int, n: Register | Shifted) -> None:
        n = shifted(n)
        direction = _fitted(n.kind, range(0, 3, 2)) << 4
        position = _fitted(bits - least_bits, range(32))
        self._with_amount(first | direction | n.register.number, d, n.bits, position)

    return instruction


def _transfer(wide: int, narrow: int | None, size: int) -> Callable[..., None]:
    def instruction(self: "Thumb", t: Register, address: Address) -> None:
        n, offset = address.base.number, address.offset
        if isinstance(offset, Register | Shifted):
            m = shifted(offset)
            scale = _fitted(m.bits, range(4 if m.kind == Shift.LSL else 0))
            self.emit(wide | n, t.number << 12 | scale << 4 | m.register.number)
        elif address.writeback or offset < 0:
            mode = {None: 0xC00, "pre": 0xD00, "post": 0x900}[address.writeback] | (offset >= 0) << 9
            self.emit(wide | n, t.number << 12 | mode | _fitted(abs(offset), range(256)))
        elif narrow and max(t.number, n) < 8 and index(offset) in range(0, 32 * size, size):
            self.emit(narrow | offset // size << 6 | n << 3 | t.number)
        elif size == 4 and address.base == SP and t.number < 8 and index(offset) in range(0, 1024, 4):
            self.emit(0x9000 | (wide & 0x10) << 7 | t.number << 8 | offset // 4)
        else:
            self.emit(wide | 0x80 | n, t.number << 12 | _fitted(offset, range(4096)))

    return instruction


def _transfer_pair(first: int) -> Callable[..., None]:
    def instruction(self: "Thumb", t: Register, u: Register, address: Address) -> None:
        offset = address.offset
        assert not isinstance(offset, Register | Shifted)
        mode = {None: 0x100, "pre": 0x120, "post": 0x20}[address.writeback] | (offset >= 0) << 7
        words = _fitted(abs(offset), range(0, 1024, 4)) // 4
        self.emit(first | mode | address.base.number, t.number << 12 | u.number << 8 | words)

    return instruction


def _transfer_many(first: int) -> Callable[..., None]:
    def instruction(
        self: "Thumb", base: Register, registers: Iterable[Register], advance: bool = True
    ) -> None:
        self.emit(first | advance << 5 | base.number, _mask(registers))

    return instruction


class Thumb:
    """Appends instructions to `code`. Only those whose names say so set the flags."""

    def __init__(self) -> None:
        self.code = bytearray()

    def emit(self, *halfwords: int) -> None:
        for halfword in halfwords:
            self.code += index(halfword).to_bytes(2, "little")

    and_, bic, orr, eor, rsb = map(_logical, (_AND, _BIC, _ORR, _EOR, _RSB))
    ands = _logical(_AND, set_flags=True)

    mul, mla, mls = _three(0xFB00, 0xF000), _four(0xFB00, 0x00), _four(0xFB00, 0x10)
    smulbb, smlabb, smlabt = _three(0xFB10, 0xF000), _four(0xFB10, 0x00), _four(0xFB10, 0x10)
    smuad, smlad, smlsd = _three(0xFB20, 0xF000), _four(0xFB20, 0x00), _four(0xFB40, 0x00)
    smmla, sdiv = _four(0xFB50, 0x00), _three(0xFB90, 0xF0F0)
    lsl, lsrs = _three(0xFA00, 0xF000), _three(0xFA30, 0xF000)  # by a register

    sadd16, ssub16 = _three(0xFA90, 0xF000), _three(0xFAD0, 0xF000)
    ssub8, sel = _three(0xFAC0, 0xF000), _three(0xFAA0, 0xF080)
    uadd8, uqadd8, uhadd8, shadd8 = (_three(0xFA80, 0xF000 | kind << 4) for kind in (4, 5, 6, 2))
    usub8, uqsub8, uhsub8 = (_three(0xFAC0, 0xF000 | kind << 4) for kind in (4, 5, 6))
    usad8, usada8 = _three(0xFB70, 0xF000), _four(0xFB70, 0x00)

    sxtab16, sxtab = _extend_and_add(0xFA20), _extend_and_add(0xFA40)
    sxtb16, uxtb = _extend(0xFA20), _extend(0xFA50)
    ssat, usat = _saturate(0xF300, least_bits=1), _saturate(0xF380, least_bits=0)

    ldr, str_ = _transfer(0xF850, 0x6800, 4), _transfer(0xF840, 0x6000, 4)
    ldrh, strh = _transfer(0xF830, 0x8800, 2), _transfer(0xF820, 0x8000, 2)
    ldrb, strb = _transfer(0xF810, 0x7800, 1), _transfer(0xF800, 0x7000, 1)
    ldrsh, ldrsb = _transfer(0xF930, None, 2), _transfer(0xF910, None, 1)
    ldrd, strd = _transfer_pair(0xE850), _transfer_pair(0xE840)
    ldm, stm, stmdb = _transfer_many(0xE890), _transfer_many(0xE880), _transfer_many(0xE900)

    def push(self, registers: Sequence[Register]) -> None:
        if len(registers) == 1:
            self.str_(registers[0], SP.pre(-4))
        else:
            self.stmdb(SP, registers)

    def pop(self, registers: Iterable[Register]) -> None:
        self.ldm(SP, registers)

    def mov(self, d: Register, operand: Operand) -> None:
        """Also the shifts. Any 32-bit constant will do, at the price of a second instruction."""
        if isinstance(operand, Register):
            self._high_registers(0x4600, d, operand)
        elif isinstance(operand, Shifted) or modified_immediate(operand) is not None:
            self._data_processing(_ORR, d, PC, operand)
        elif modified_immediate(~operand) is not None:
            self._data_processing(_ORN, d, PC, ~operand)
        else:
            high, low = divmod(index(operand) & 0xFFFFFFFF, 1 << 16)
            self.movw(d, low)
            if high:
                self.movt(d, high)

    def movw(self, d: Register, value: int) -> None:
        self._with_immediate(0xF240 | _fitted(value, range(1 << 16)) >> 12, d, value & 0xFFF)

    def movt(self, d: Register, value: int) -> None:
        self._with_immediate(0xF2C0 | _fitted(value, range(1 << 16)) >> 12, d, value & 0xFFF)

    def add(self, d: Register, n: Register, operand: Operand) -> None:
        """Any constant will do: none at all emits nothing, and a wide one takes several instructions."""
        if isinstance(operand, Register) and d == n:
            self._high_registers(0x4400, d, operand)
        elif isinstance(operand, Register | Shifted):
            self._data_processing(_ADD, d, n, operand)
        elif abs(operand) >= 4096:
            spare_bits = abs(index(operand)).bit_length() - 8
            top = abs(operand) >> spare_bits << spare_bits
            self._data_processing(_ADD if operand > 0 else _SUB, d, n, top)
            self.add(d, d, operand - top if operand > 0 else operand + top)
        elif d == n == SP and abs(operand) in range(4, 512, 4):
            self.emit(0xB000 | (operand < 0) << 7 | abs(operand) // 4)
        elif operand or d != n:
            self._with_immediate((0xF200 if operand >= 0 else 0xF2A0) | n.number, d, abs(operand))

    def sub(self, d: Register, n: Register, operand: Operand) -> None:
        if isinstance(operand, Register | Shifted):
            self._data_processing(_SUB, d, n, operand)
        else:
            self.add(d, n, -operand)

    def subs(self, d: Register, n: Register, operand: Operand) -> None:
        if d == n and d.number < 8 and isinstance(operand, int) and 0 <= operand < 256:
            self.emit(0x3800 | d.number << 8 | operand)
        else:
            self._data_processing(_SUB, d, n, operand, set_flags=True)

    def cmp(self, n: Register, operand: Operand) -> None:
        self.subs(PC, n, operand)

    def tst(self, n: Register, operand: Operand) -> None:
        self.ands(PC, n, operand)

    def pkhbt(self, d: Register, bottom: Register, top: Register | Shifted) -> None:
        _fitted(shifted(top).kind, range(Shift.LSL, Shift.LSL + 1))
        self._data_processing(_PKH, d, bottom, top)

    def ubfx(self, d: Register, n: Register, lowest: int, width: int) -> None:
        self._with_amount(0xF3C0 | n.number, d, lowest, width - 1)

    def bfi(self, d: Register, n: Register, lowest: int, width: int) -> None:
        self._with_amount(0xF360 | n.number, d, lowest, lowest + width - 1)

    def umull(self, low: Register, high: Register, n: Register, m: Register) -> None:
        self.emit(0xFBA0 | n.number, low.number << 12 | high.number << 8 | m.number)

    def clz(self, d: Register, m: Register) -> None:
        _three(0xFAB0, 0xF080)(self, d, m, m)

    def rev(self, d: Register, m: Register) -> None:
        _three(0xFA90, 0xF080)(self, d, m, m)

    def bx(self, target: Register) -> None:
        self.emit(0x4700 | target.number << 3)

    def dsb(self) -> None:
        self.emit(0xF3BF, 0x8F4F)

    def isb(self) -> None:
        self.emit(0xF3BF, 0x8F6F)

    def nop(self) -> None:
        self.emit(0xBF00)

    def _data_processing(
        self, opcode: int, d: Register, n: Register, operand: Operand, set_flags: bool = False
    ) -> None:
        first = opcode << 5 | set_flags << 4 | n.number
        if isinstance(operand, Register | Shifted):
            m = shifted(operand)
            self._with_amount(0xEA00 | first, d, m.bits, m.kind << 4 | m.register.number)
        elif (immediate := modified_immediate(operand)) is not None:
            self._with_immediate(0xF000 | first, d, immediate)
        else:
            raise ValueError(f"{operand:#x} is not a Thumb immediate")

    def _high_registers(self, opcode: int, d: Register, m: Register) -> None:
        self.emit(opcode | d.number >> 3 << 7 | m.number << 3 | d.number & 7)

    def _with_amount(self, first: int, d: Register, amount: int, low_bits: int) -> None:
        self.emit(first, _fitted(amount, range(32)) >> 2 << 12 | d.number << 8 | (amount & 3) << 6 | low_bits)

    def _with_immediate(self, first: int, d: Register, twelve_bits: int) -> None:
        self.emit(
            first | twelve_bits >> 11 << 10, (twelve_bits >> 8 & 7) << 12 | d.number << 8 | twelve_bits & 255
        )
