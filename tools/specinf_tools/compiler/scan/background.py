"""Generates the kernels that compare a view with the background, and that change the background.

model/scan.py defines them. `compare` makes three passes. The first sums each cell's pixels, two to a word,
and looks up their logarithms. The second takes the median change of each colour from a sample of the cells:
that is the change of light. The third adds it to the background. A cell that is then within its tolerance
draws the background and its noise towards itself, and any other is flagged as DIFFERS, unless it matches the
background as it was. Nearly all cells agree, so their path is straight and the others' lie out of line.
"""

from specinf_host.model import scan
from specinf_node.vision import scanner
from specinf_node.vision.scanner import COLUMNS, DIFFERS, HELD, IGNORED, MOVED, ROWS
from specinf_tools.compiler.assembler import Assembler, Label
from specinf_tools.compiler.operands import R0, R1, REGISTERS, Address
from specinf_tools.compiler.scan import cells
from specinf_tools.compiler.scan.cells import BACKGROUND, CELL, FIRST, FLAGS, NOISE, ROW, TOP_BYTE

VIEW_ROW = 2 * scanner.VIEW_WIDTH
CELLS_A_TURN = 4
NOISE_BITS = scan.MOST_NOISE.bit_length()
NO_CHANGE = 0x80808080  # changes are counted from this, to fit unsigned bytes
BINS = 256

memory = R0  # in every step


def compare_kernel() -> bytes:
    """Takes the memory and the view."""
    asm, logarithms, done = Assembler(), Label(), Label()
    outcome = R1
    with asm.function(1) as (counts,):
        _measure(asm, logarithms)
        _change_of_light(asm, if_dark=done)
        _compare(asm, counts)
        asm.place(done)
        asm.add(memory, memory, scanner.OUTCOME_AT)
        asm.strb(outcome, memory[0])
    asm.data(scan.LOGARITHMS.tobytes(), logarithms)
    return asm.assemble()


def _measure(asm: Assembler, logarithms: Label) -> None:
    """From the view in R1 to each cell's colours and MOVED flag."""
    view, cell, table, fields, moved, threshold, rows, columns, sums, left, right, before, now = REGISTERS[1:]
    asm.add(cell, memory, FIRST)
    asm.adr(table, logarithms)
    asm.mov(fields, cells.FIELDS)
    asm.mov(moved, MOVED << 24)
    asm.mov(threshold, -scan.MOVEMENT - 1)
    with asm.repeat(ROWS, rows):
        with asm.repeat(COLUMNS // CELLS_A_TURN, columns):
            for _ in range(CELLS_A_TURN):
                for line in (3, 2, 1, 0):
                    asm.ldrd(left, right, view[line * VIEW_ROW] if line else view.post(8))
                    for pair in (left, right):
                        is_first = line == 3 and pair == left
                        asm.and_(sums if is_first else pair, fields, pair.ror(16 * (line % 2)))
                        if not is_first:
                            asm.add(sums, sums, pair)
                asm.ubfx(left, sums, 11, 8)
                asm.mov(right, sums.lsr(22))
                asm.uxtb(sums, sums)
                asm.ldr(before, cell[0])
                for colour in (left, right, sums):
                    asm.ldrb(colour, table[colour])
                asm.and_(now, before, (IGNORED | HELD) << 24)
                for place, colour in enumerate((left, right, sums)):
                    asm.orr(now, now, colour << 8 * place)
                asm.bic(before, before, (MOVED | DIFFERS) << 24)
                asm.usada8(before, before, now, threshold)  # its top bits are set unless the cell moved
                asm.bic(before, moved, before)
                asm.orr(now, now, before)
                asm.str_(now, cell.post(CELL))
        asm.add(view, view, 3 * VIEW_ROW)
        asm.add(cell, cell, CELL)


def _change_of_light(asm: Assembler, if_dark: Label) -> None:
    """Leaves in R1 each colour's median change, counted from NO_CHANGE, by way of three histograms."""
    medians, cell, count, samples, none, now, background, up, dim, lit, *histograms = REGISTERS[1:]
    cells.load_scratch(asm, memory, cell)
    for colour, histogram in enumerate(histograms):
        asm.add(histogram, cell, BINS * colour)
    zeros = [samples, none, now, background]
    for zero in zeros:
        asm.mov(zero, 0)
    with asm.repeat(3 * BINS // 16, count):
        asm.stm(cell, zeros)

    asm.mov(dim, 0xFF000000 | (scan.DARKNESS - 1) * 0x010101)
    asm.mov(lit, 0)
    asm.mov(none, NO_CHANGE)
    asm.add(cell, memory, FIRST)
    with asm.repeat(len(range(0, scanner.ROW_CELLS * ROWS, scan.LIGHT_STRIDE)), count):
        asm.ldrd(now, background, cell.post(CELL * scan.LIGHT_STRIDE))
        asm.tst(now, IGNORED << 24)
        with asm.unless("ne"):
            asm.uqsub8(up, now, dim)
            asm.orr(lit, lit, up)
            asm.tst(now, HELD << 24)
        with asm.unless("ne"):
            asm.add(samples, samples, 1)
            asm.uqsub8(up, now, background)
            asm.uqsub8(background, background, now)
            asm.uqadd8(up, up, none)
            asm.uqsub8(up, up, background)
            for colour, histogram in enumerate(histograms):
                asm.uxtb(now, up.ror(8 * colour))
                asm.ldrb(background, histogram[now])
                asm.add(background, background, 1)
                asm.strb(background, histogram[now])

    asm.mov(medians, scanner.DARK)
    asm.cmp(lit, 0)
    asm.b(if_dark, "eq")
    asm.mov(medians, none)
    asm.cmp(samples, scan.LEAST_LIGHT_CELLS)
    with asm.unless("lt"):
        for colour, histogram in enumerate(histograms):
            asm.mov(count, samples >> 1)
            asm.sub(cell, histogram, 1)
            again = asm.place()
            asm.ldrb(now, cell.pre(1))
            asm.subs(count, count, now)
            asm.b(again, "pl")
            asm.sub(cell, cell, histogram)
            asm.bfi(medians, cell, 8 * colour, 8)


def _compare(asm: Assembler, counts: Address) -> None:
    """With the medians in R1, flags the cells that differ and lets the others learn. Leaves the outcome."""
    up, down, cell, end, first, stop, ones, now, before, noise, relit, distance, excess = REGISTERS[1:]
    asm.mov(ones, NO_CHANGE)
    asm.uqsub8(down, ones, up)
    asm.uqsub8(up, up, ones)
    asm.mov(ones, 0x010101)
    asm.add(cell, memory, FIRST)
    asm.add(end, cell, ROW * ROWS)
    asm.mov(first, end)
    asm.mov(stop, memory)
    asm.mov(now, 0)
    asm.str_(now, counts)  # of the cells that differ, and above it of those that also moved
    flagged, watched, unlike, agrees, onward, done = (Label() for _ in range(6))

    again = asm.place()
    asm.ldrd(now, before, cell.post(CELL))
    asm.tst(now, (IGNORED | HELD) << 24)
    asm.b(flagged, "ne")
    asm.place(watched)
    asm.mov(noise, before.lsr(24))
    asm.bic(now, now, TOP_BYTE)
    asm.bic(before, before, TOP_BYTE)
    asm.uqadd8(relit, before, up)
    asm.uqsub8(relit, relit, down)
    asm.usad8(distance, now, relit)
    asm.sub(excess, distance, noise)
    asm.cmp(excess, scan.TOLERANCE)
    asm.b(unlike, "gt")
    asm.place(agrees)
    asm.uhsub8(now, now, relit)
    asm.shadd8(now, now, ones)
    asm.uadd8(relit, relit, now)
    asm.add(excess, excess, distance)  # twice the distance, less the noise
    asm.add(excess, excess, 4)
    asm.add(noise, noise, excess >> 3)
    asm.usat(noise, NOISE_BITS, noise)
    asm.orr(relit, relit, noise << 24)
    asm.str_(relit, cell[BACKGROUND - CELL])
    asm.place(onward)
    asm.cmp(cell, end)
    asm.b(again, "lo")
    asm.b(done)

    asm.place(flagged)
    asm.tst(now, IGNORED << 24)
    asm.b(onward, "ne")
    asm.bic(now, now, HELD << 24)
    asm.str_(now, cell[-CELL])
    asm.b(watched)

    asm.place(unlike)
    tolerance = ones  # for the moment
    asm.mov(tolerance, 0)
    asm.usad8(tolerance, now, tolerance)
    asm.rsb(tolerance, tolerance, scan.DIM)
    asm.usat(tolerance, 8, tolerance >> 3)
    asm.add(tolerance, tolerance, scan.TOLERANCE)
    asm.cmp(excess, tolerance)
    with asm.unless("le"):
        asm.usad8(distance, now, before)
        asm.sub(excess, distance, noise)
        asm.cmp(excess, tolerance)
        with asm.unless("gt"):
            asm.mov(relit, before)
    asm.mov(ones, 0x010101)
    asm.b(agrees, "le")
    asm.orr(relit, relit, noise << 24)
    asm.str_(relit, cell[BACKGROUND - CELL])
    asm.ldrb(now, cell[FLAGS - CELL])
    asm.orr(now, now, DIFFERS)
    asm.strb(now, cell[FLAGS - CELL])
    asm.and_(now, now, MOVED)
    asm.ldr(before, counts)
    asm.add(before, before, now << 16)
    asm.add(before, before, 1)
    asm.str_(before, counts)
    asm.mov(stop, cell)
    asm.cmp(first, cell)
    asm.b(onward, "lo")
    asm.sub(first, cell, CELL)
    asm.b(onward)

    asm.place(done)
    asm.add(cell, memory, cells.SPAN_AT)
    for place, address in enumerate((first, stop)):
        asm.sub(address, address, memory)
        asm.strh(address, cell[2 * place])
    asm.ldr(before, counts)
    asm.strh(before, cell[scanner.DIFFERING_AT - cells.SPAN_AT])
    asm.usat(R1, 1, before)
    asm.usat(before, 1, before >> 16)
    asm.add(R1, R1, before)  # SAME, STILL or MOVING


def mark_kernel() -> bytes:
    """Takes the memory, a box and an action."""
    box, action, cell, width, rows, columns, flags, now, background, noise, spare = REGISTERS[1:12]
    asm = Assembler()
    with asm.function():
        asm.uxtb(cell, box)
        asm.uxtb(width, box.ror(16))
        asm.sub(width, width, cell)
        asm.uxtb(spare, box.ror(8))
        asm.rsb(rows, spare, box.lsr(24))
        asm.add(cell, memory, cell << 3)
        asm.mov(now, ROW)
        asm.mla(cell, spare, now, cell)
        asm.add(cell, cell, FIRST)
        asm.and_(flags, action, IGNORED | HELD)
        with asm.count_down(rows):
            asm.mov(columns, width)
            with asm.count_down(columns):
                asm.ldrd(now, background, cell[0])
                asm.orr(now, now, flags << 24)
                asm.tst(action, scanner.TOLERATE)
                with asm.unless("eq"):
                    cells.colour_distance(asm, noise, now, background, spare)
                    asm.usat(noise, NOISE_BITS, noise >> 1)
                    asm.cmp(noise, background.lsr(24))
                    with asm.unless("le"):
                        asm.bfi(background, noise, 24, 8)
                asm.tst(action, scanner.HEAL)
                with asm.unless("eq"):
                    asm.bfi(background, now, 0, 24)
                asm.strd(now, background, cell.post(CELL))
            asm.sub(cell, cell, width << 3)
            asm.add(cell, cell, ROW)
    return asm.assemble()


def learn_kernel() -> bytes:
    """Takes the memory and the shift."""
    shift, cell, stop, now, background, noise, count = REGISTERS[1:8]
    asm, onward = Assembler(), Label()
    with asm.function():
        cells.load_span(asm, memory, cell, stop)
        asm.b(onward)
        again = asm.place()
        asm.ldr(now, cell.post(CELL))
        asm.and_(count, now, (DIFFERS | HELD) << 24)
        asm.cmp(count, DIFFERS << 24)
        asm.b(onward, "ne")
        asm.ldr(background, cell[BACKGROUND - CELL])
        asm.ldrb(noise, cell[NOISE - CELL])
        asm.tst(now, MOVED << 24)
        with asm.unless("eq"):
            asm.add(noise, noise, scan.RESTLESSNESS)
            asm.usat(noise, NOISE_BITS, noise)
        asm.mov(count, shift)
        with asm.count_down(count):
            asm.uhadd8(now, now, background)
        asm.bfi(now, noise, 24, 8)
        asm.str_(now, cell[BACKGROUND - CELL])
        asm.place(onward)
        asm.cmp(cell, stop)
        asm.b(again, "lo")
    return asm.assemble()
