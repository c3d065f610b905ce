"""Watches the real rate at which commits differ from the complete answer, and says when it has drifted."""

import hashlib
import math
from collections import deque

from specinf_host.events import Notice
from specinf_host.fusion.settings import Settings
from specinf_host.fusion.window import Window

DRIFTED_RATIO = 3  # the test is keenest for a rate this many times the bound
ALARM_NATS = math.log(2000)
RECENT = 200
SHARE_OF_WHOLE_FRAMES = 0.2  # that are decoded and weighed, until one of them gives cause to weigh all


class Audit:
    """A CUSUM test, over a random share of one node's windows, of the bound against a higher rate."""

    def __init__(self, node: str, settings: Settings) -> None:
        self.node = node
        self.settings = settings
        self._evidence = 0.0
        self._alarm_nats = ALARM_NATS
        self._since: deque[bool] = deque(maxlen=RECENT)  # the outcomes since the evidence was last 0

    def completes(self, window: Window) -> bool:
        """Whether the window is to get all its layers, whatever they show. A needy node is spared."""
        settings = self.settings
        if settings.whole_frames and not window.node_price:
            return True
        is_drawn = _draw(window) < settings.audit_share
        return is_drawn and window.node_price <= window.stopping.price(settings.max_loss)

    def note(self, window: Window) -> list[Notice]:
        """Weigh a committed window that has since been completed."""
        if window.reason not in ("confident", "complete") or not self.settings.max_loss:
            return []
        if not self._evidence and _draw(window) >= max(self.settings.audit_share, SHARE_OF_WHOLE_FRAMES):
            return []
        differs = window.belief(window.total).label != window.label
        bound = self.settings.max_loss
        drifted = min(DRIFTED_RATIO * bound, (1 + bound) / 2)
        self._evidence += math.log(drifted / bound if differs else (1 - drifted) / (1 - bound))
        self._since.append(differs)
        if 0 < self._evidence < self._alarm_nats:
            return []
        notices = [self._drift()] if self._evidence > 0 else []
        self._evidence = 0
        self._since.clear()
        return notices

    def _drift(self) -> Notice:
        self._alarm_nats *= 2  # so that lasting drift is told ever more rarely
        differed, audited = sum(self._since), len(self._since)
        text = (
            f"the data has drifted: {differed} of the last {audited} audited commits differed from the "
            f"complete answer, where --max-loss allows {100 * self.settings.max_loss:g} %. "
            "Listen with --record, then run specinf-host recalibrate on the record"
        )
        return Notice(self.node, "drift", text, {"differed": differed, "audited": audited})


def _draw(window: Window) -> float:
    """From 0 to 1. It is a hash of the id, so that a record replays alike."""
    return int.from_bytes(hashlib.blake2s(window.id.encode(), digest_size=4).digest()) / 2**32
