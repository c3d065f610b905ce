"""Turns int8 graphs into Thumb-2 DSP code that stock MicroPython can import. See docs/compiler.md."""
