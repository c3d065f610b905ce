"""OpenMV 5's `image`, after modules/py_image.c and lib/imlib/draw.c. It samples where OpenMV averages."""

import wiring

GRAYSCALE, RGB565, AREA = 0x08020001, 0x0C030002, 1


class Frame:
    """An image in the frame buffer, which is outside the heap."""

    def __init__(self, width, height, is_dark):
        self._size = width, height
        self._is_dark = is_dark

    def width(self):
        return self._size[0]

    def height(self):
        return self._size[1]

    def pixel(self, x, y):
        return 0 if self._is_dark else wiring.scene_pixel(x, y, *self._size)


class Image:
    def __init__(self, width, height, pixel_format, *, buffer):
        self._depth = {GRAYSCALE: 1, RGB565: 2}[pixel_format]
        if len(buffer) < width * height * self._depth:
            raise ValueError("Buffer is too small")
        self._width, self._height, self._buffer = width, height, buffer

    def draw_image(self, frame, x=0, y=0, *, x_scale, y_scale, roi, hint):
        left, top, width, height = roi
        assert left >= 0 and top >= 0 and left + width <= frame.width() and top + height <= frame.height()
        assert hint == AREA
        for row in range(min(int(y_scale * height), self._height)):
            for column in range(min(int(x_scale * width), self._width)):
                colour = frame.pixel(left + int((column + 0.5) / x_scale), top + int((row + 0.5) / y_scale))
                at = (row * self._width + column) * self._depth
                if self._depth == 2:
                    self._buffer[at], self._buffer[at + 1] = colour & 255, colour >> 8
                else:
                    luma = (
                        (colour >> 11) * 0.299 / 31
                        + (colour >> 5 & 63) * 0.587 / 63
                        + (colour & 31) * 0.114 / 31
                    )
                    self._buffer[at] = round(255 * luma)
