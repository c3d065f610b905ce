"""The camera of every board that runs OpenMV's firmware, 5.0 or later."""

import csi
import image

from specinf_boards.base import BaseBoard
from specinf_node.compat import const

_WARM_UP_MS = const(500)  # the first frames are dark until the exposure has settled
_WAKE_UP_FRAMES = const(2)  # a sensor that only slept has kept its exposure


class OpenMvBoard(BaseBoard):
    _camera: "csi.CSI | None" = None
    _asleep = False

    def capture(self, pixels: bytearray) -> bool:
        height, width, channels = self.shape
        colours = csi.RGB565 if channels == 3 else csi.GRAYSCALE
        frame = self._ready_camera(colours).snapshot()
        # The middle of the frame, as in training. OpenMV rounds the scaled size down, hence the hundredth.
        scale = max((width + 0.01) / frame.width(), (height + 0.01) / frame.height())
        crop_width = min(round(width / scale), frame.width())
        crop_height = min(round(height / scale), frame.height())
        image.Image(width, height, colours, buffer=pixels).draw_image(
            frame,
            x_scale=(width + 0.01) / crop_width,
            y_scale=(height + 0.01) / crop_height,
            roi=(
                (frame.width() - crop_width) // 2,
                (frame.height() - crop_height) // 2,
                crop_width,
                crop_height,
            ),
            hint=image.AREA,
        )
        return True

    def rest_camera(self, deep: bool) -> None:
        # The firmware powers the sensor at boot, so it must be put to sleep even if it was never used.
        if csi.devices():
            camera = self._camera or csi.CSI()
            if not self._asleep:
                camera.sleep(True)
            self._asleep = True
            if deep:
                camera.shutdown(True)

    def _ready_camera(self, colours: int) -> "csi.CSI":
        camera = self._camera
        if not camera:
            camera = csi.CSI()
            camera.reset()
            camera.pixformat(colours)
            camera.framesize(csi.QVGA)
            camera.snapshot(time=_WARM_UP_MS)
            self._camera = camera
        elif self._asleep:
            camera.sleep(False)
            camera.snapshot(frames=_WAKE_UP_FRAMES)
        self._asleep = False
        return camera
