"""OpenMV 5's `csi`, after modules/py_csi_ng.c."""

import time

import image
import wiring

GRAYSCALE, RGB565, QVGA = image.GRAYSCALE, image.RGB565, 10


def devices():
    return [0x56] if wiring.board["camera_id"] else []


class CSI:
    def __init__(self):
        if not devices():
            raise RuntimeError("Failed to detect the image sensor or image sensor is detached.")
        self._format = self._size = None
        self._asleep = False

    def reset(self, *, hard=True):
        self._reset_at = time.ticks_ms()
        wiring.log("camera", "awake")

    def pixformat(self, pixel_format):
        assert pixel_format in (GRAYSCALE, RGB565)
        self._format = pixel_format

    def framesize(self, size):
        assert size == QVGA
        self._size = wiring.board["qvga"]

    def sleep(self, enable):
        self._asleep = enable
        wiring.log("camera", "asleep" if enable else "awake")

    def shutdown(self, enable):
        wiring.log("camera", "off" if enable else "awake")

    def snapshot(self, *, time=-1, frames=-1):
        if self._asleep or not (self._format and self._size):
            raise RuntimeError("Frame capture has timed out.")
        return self._frame() if time == frames == -1 else self._skip(max(time, 0))

    def _skip(self, duration_ms):
        time.sleep_ms(duration_ms)

    def _frame(self):
        is_dark = time.ticks_diff(time.ticks_ms(), self._reset_at) < wiring.EXPOSURE_SETTLES_MS
        return image.Frame(*self._size, is_dark)
