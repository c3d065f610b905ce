"""The flash under the disk. As in NOR flash, a write only clears bits."""

import desktop

_BLOCKS, _BLOCK_BYTES = 1024, 4096


class Flash:
    UNIT = 256  # a page

    def readblocks(self, block, buffer, offset):
        desktop.readinto("disk", block * _BLOCK_BYTES + offset, buffer)

    def writeblocks(self, block, buffer, offset):
        assert offset % self.UNIT == len(buffer) % self.UNIT == 0
        before = bytearray(len(buffer))
        self.readblocks(block, before, offset)
        desktop.overwrite(
            "disk", block * _BLOCK_BYTES + offset, bytes(old & new for old, new in zip(before, buffer))
        )

    def ioctl(self, request, block):
        if request == 6:
            for at in range(0, _BLOCK_BYTES, 256):  # in pieces, since the heap is the node's
                desktop.overwrite("disk", block * _BLOCK_BYTES + at, b"\xff" * 256)
        return {4: _BLOCKS, 5: _BLOCK_BYTES}.get(request, 0)
