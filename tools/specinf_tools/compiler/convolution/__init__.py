"""Generates convolutions and fully connected layers.

The output is cut into tiles, and the tiles into bands (tiling.py). For each band the kernel gathers the
tiles' inputs into scratch memory (gather.py). Then, for each output channel, it widens and transforms that
channel's int8 weights, and runs through the tiles: dot products (dot.py), then their finish (finish.py).

The dot products need all fourteen registers, which leaves none to count with. So this is threaded code:
each part of the gathered inputs starts with the address of the code that consumes it, and each fragment of
code ends by loading the next such address into PC.

    scratch:  one channel's weights | tile ... tile | <next channel>
    tile:     product ... product | <finish> offset in the output
    product:  <first dot> inputs | <dot> inputs ... <dot> inputs
"""
