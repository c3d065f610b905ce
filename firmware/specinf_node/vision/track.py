"""One region, followed from capture to capture, and the evidence of what it is.

Each of the network's verdicts adds its log odds to a decaying sum for every class. A track becomes a
subject when a sum is high enough, and stays one until that sum is well below even, so its label does not
flap. The surer the sums, the longer the track waits for its next look.
"""

from specinf_node.compat import const, micropython, ptr8
from specinf_node.vision.scanner import area, overlap

# Evidence is log odds in eighths of a nat, as logits are, plus this so that it fits an unsigned byte.
EVEN = const(128)

_STRONGEST_VERDICT = const(32)
_MOST_EVIDENCE = const(80)
_KEPT_16THS = const(11)  # of the evidence, at each verdict
_BELIEVED = const(6)  # the evidence that makes a subject
_DOUBTED = const(-8)  # below which it is a subject no longer
_RELABELLED = const(16)  # the lead that another label needs
_REJECTED = const(12)  # the evidence for `nothing` at which a region is left to the background
_SURE = const(32)  # above which the waits between looks double
_SHAKEN = const(16)  # the most evidence that is left when a region may have become something else
_LIFELESS = const(6)  # counts against a subject at each look that finds nothing moving

# Waits are counted in captures of a still region at the usual period. A moving one uses them up sooner.
_MOVING_PACE = const(4)
_LONGEST_WAIT = const(64)
_LIFELESS_WAIT = const(240)  # the same pixels would get the same answer
_LONGEST_REJECTED_WAIT = const(16)
_SECOND_OPINION = const(1)  # after a verdict against a subject
_RESIZED = const(3)  # a box that has grown or shrunk this many times needs a fresh look

# Leases are counted in captures.
_SHORT_LEASE = const(8)
_STIRRED_LEASE = const(60)
_LONG_LEASE = const(240)
_SURELY_FOUND = const(32)  # the evidence that earns the long one

TRACK_BYTES = const(10)  # when saved


class Track:
    """It is a subject while `label` is not 0.

    A subject that a search found is part of the background, so it has no region to vouch for it. It stays
    on a lease instead, which small movements in its box extend.
    """

    def __init__(self, classes: int) -> None:
        self.evidence = bytearray(classes)  # for each class against the rest
        self.start(0)

    def start(self, box: int) -> None:
        for label in range(len(self.evidence)):
            self.evidence[label] = EVEN
        self.box = box
        self.label = self.number = self.looks = self.lease = 0
        self.seen_box = self.cells = self.moved = self.outline = 0  # of its regions in this capture
        self.missed = False  # whether it had no region in the last capture
        self.wait = self.patience = 0  # until the network looks again; the wait that the last look gave
        self.stirred = 0  # cells that have moved since that look
        self.judged_box = 0  # at that look
        self.was_faint = False  # whether its outline has ever looked like a ghost's
        self.close_up = False  # whether to look at the region's sharpest part, and not at all of it
        self.whole: Track | None = None  # a larger subject of which it may be a part
        self.told_box = 0  # as the host knows it

    def follow(self, pace: int, is_faint: bool) -> None:
        """Move to this capture's regions, and count down to the next look."""
        moves = 8 * self.moved > self.cells  # fewer cells are a fidget, or the noise of dark clothes
        if self.moved:
            self.wait = min(self.wait, _LONGEST_WAIT)
        self.wait -= pace * _MOVING_PACE if moves else pace
        if not overlap(self.box, self.seen_box, 0):
            self.wait = min(self.wait, 0)
        self.box = self.seen_box
        self.stirred = self.stirred + self.moved if moves else max(self.stirred, self.moved > 0)
        size = area(self.box)
        # What comes to rest may be only a chair that the subject has moved.
        judged = area(self.judged_box)
        is_elsewhere = 5 * overlap(self.box, self.judged_box, 0) < 2 * (size + judged)
        has_stopped = is_elsewhere and not moves and 2 * self.stirred > self.cells
        has_faded = is_faint and (is_elsewhere or 2 * self.moved > self.cells or not self.was_faint)
        self.was_faint = self.was_faint or is_faint
        if has_faded or has_stopped or size > _RESIZED * judged or _RESIZED * size < judged:
            self.shake()

    def stir(self, moved: int, is_own: bool) -> None:
        """Some cells have moved in the box of a subject that is on a lease: its own, or a passer-by's."""
        self.stirred += moved
        self.wait = min(self.wait, _LONGEST_WAIT) - _MOVING_PACE
        if is_own:
            self.lease = max(self.lease, _STIRRED_LEASE)
        if 16 * self.stirred > area(self.box):
            self.shake()

    def shake(self) -> None:
        """Look again now, and let that look decide."""
        self.wait = self.patience = 0
        _limit(self.evidence, len(self.evidence), _SHAKEN)

    def weigh(self, verdict: bytearray) -> None:
        """Add a verdict's log odds to the evidence, and decide on the label and the next look."""
        evidence = self.evidence
        label = self.label
        _limit(verdict, len(verdict), _STRONGEST_VERDICT)
        is_lifeless = self.looks and not self.stirred
        if label and not self.moved:
            verdict[label] -= _LIFELESS
            verdict[0] += _LIFELESS
        best = _add(evidence, verdict, len(evidence))
        _limit(evidence, len(evidence), _MOST_EVIDENCE)
        lead = evidence[best] - EVEN
        if lead >= _BELIEVED and (not label or evidence[best] - evidence[label] >= _RELABELLED):
            label = best
        elif evidence[label] < EVEN + _DOUBTED and evidence[0] > evidence[best]:
            label = 0
        self.label = label
        self.looks += 1
        self.stirred = self.moved if 8 * self.moved > self.cells else 0
        self.judged_box = self.box
        if label and verdict[label] < EVEN:
            self.patience = _SECOND_OPINION
        elif label and is_lifeless and verdict[label] >= EVEN + _BELIEVED:
            self.patience = _LIFELESS_WAIT
        elif verdict[label] > EVEN and (is_lifeless or evidence[label] >= EVEN + _SURE):
            longest = _LONGEST_WAIT if label else _LONGEST_REJECTED_WAIT
            self.patience = min(2 * max(self.patience, _MOVING_PACE), longest)
        else:
            self.patience = min(self.patience + 1, 2 * _MOVING_PACE)
        self.wait = self.patience

    def grant_lease(self) -> None:
        self.lease = max(self.lease, _LONG_LEASE if self.lead() >= _SURELY_FOUND else _SHORT_LEASE)

    def lead(self) -> int:
        """The evidence for its label."""
        return self.evidence[self.label] - EVEN

    def rejected(self) -> bool:
        return not self.label and self.evidence[0] >= EVEN + _REJECTED

    def save(self, out: bytearray, at: int) -> None:
        for side in range(4):
            out[at + side] = self.box >> 8 * side & 255
        out[at + 4] = self.number
        out[at + 5] = self.label
        out[at + 6] = self.evidence[self.label]
        out[at + 7] = max(self.wait, 0)
        out[at + 8] = self.patience
        out[at + 9] = self.lease

    def restore(self, saved: bytearray, at: int) -> None:
        self.start(saved[at] | saved[at + 1] << 8 | saved[at + 2] << 16 | saved[at + 3] << 24)
        self.number = saved[at + 4]
        self.label = saved[at + 5]
        for label in range(len(self.evidence)):
            self.evidence[label] = saved[at + 6] if label == self.label else 2 * EVEN - saved[at + 6]
        self.wait = saved[at + 7]
        self.patience = saved[at + 8]
        self.lease = saved[at + 9]
        self.looks = 1
        self.judged_box = self.box
        self.told_box = self.box


@micropython.viper
def log_odds(logits: ptr8, verdict: ptr8, classes: int) -> int:
    """Write each class's lead over its best rival."""
    top = 0
    second = 0
    for label in range(classes):
        logit = logits[label] ^ 128  # viper reads bytes unsigned; flipping the sign bit keeps their order
        if logit > top:
            second = top
            top = logit
        elif logit > second:
            second = logit
    for label in range(classes):
        logit = logits[label] ^ 128
        lead = logit - (second if logit == top else top)
        verdict[label] = 255 if lead > 127 else 0 if lead < -128 else EVEN + lead
    return 0


@micropython.viper
def _limit(odds: ptr8, classes: int, most: int) -> int:
    for label in range(classes):
        if odds[label] > EVEN + most:
            odds[label] = EVEN + most
        elif odds[label] < EVEN - most:
            odds[label] = EVEN - most
    return 0


@micropython.viper
def _add(evidence: ptr8, verdict: ptr8, classes: int) -> int:
    """Returns the class with the most evidence, other than `nothing`."""
    best = 1
    for label in range(classes):
        evidence[label] = ((evidence[label] - EVEN) * _KEPT_16THS + 8 >> 4) + verdict[label]
        if label > 1 and evidence[label] > evidence[best]:
            best = label
    return best
