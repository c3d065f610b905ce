"""Watches a view: finds regions, says which of them need the network, and follows subjects.

For each capture, call `scan`. Then, for as long as energy allows and `next_region` crops a window, run the
network and give its answer to `judge`, and the host's to `overrule`. Last, call `settle`. None of them
allocates. docs/watching.md explains the rules.
"""

from array import array

from specinf_node.compat import const
from specinf_node.vision import scanner
from specinf_node.vision.scanner import HEAL, HELD, WHOLE_VIEW, area, overlap
from specinf_node.vision.search import Search
from specinf_node.vision.subjects import CONFIDENCES, MOST_SUBJECTS, SUBJECT_BYTES, Subjects
from specinf_node.vision.track import EVEN, TRACK_BYTES, Track, log_odds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    from specinf_node.interfaces import NodeModel
    from specinf_node.vision.network import Network

__all__ = ["MOST_SUBJECTS", "SUBJECT_BYTES", "Watcher"]

_MOST_WINDOWS = const(3)  # in a capture; but only one while a subject is in view, or the scene is restless
_RESTLESS = const(3)  # looks at regions that found nothing, less one for each usual period since
_WARINESS = const(8)  # the evidence that such a scene takes from each new subject's verdicts
_SLIVER = const(12)  # the same, at first, for a small region at the edge: the top of a head looks like a cat
_USUAL_PERIOD_MS = const(500)
_LONG_GAP = const(16)  # usual periods; all longer gaps count as this
_LONGEST_CALM = const(60)

_SHARPNESS = const(9)  # that makes a region
_CLOSE_UP_SHARPNESS = const(24)  # which leaves out most shadows and reflections
_GHOST = const(-8)  # a region whose outline is this much fainter for each cell was left behind

# In cells.
_REACH = const(3)  # how far a subject may jump clear of its last box
_SMALL = const(60)  # a region that may be only the hand or head of someone who sits still
_LARGE = const(150)  # a region that may be a subject with its shadow, or several
_UPHEAVAL = const(400)  # more cells than this that differ all at once mean new light, or another scene

_STILL_FOUND = const(6)  # the evidence with which a later look must confirm what a search found
_LEARNING_SHIFT = const(2)  # the background goes a quarter of the way to a change that no subject explains
_HELD_LOOKS = const(2)  # an undecided region is kept out of the background until it has had this many

# Confidences, out of network.CERTAIN, that need no deeper stage.
_SURE_ENOUGH = const(3686)
_SURE_AGAIN = const(2560)  # of the label that a subject already has

_TRACKS_AT = const(3 * 1200 + 3)  # in the saved state, after the background and three counts


class Watcher:
    STATE_BYTES = _TRACKS_AT + MOST_SUBJECTS * TRACK_BYTES

    def __init__(
        self, model: "NodeModel", rotate: int = 0, ignore: "Iterable[tuple[int, int, int, int]]" = ()
    ) -> None:
        """`rotate` is the degrees clockwise that make the view upright. Zones are upright, in BOX_UNITs."""
        self.view = bytearray(2 * scanner.VIEW_WIDTH * scanner.VIEW_HEIGHT)
        self.memory = bytearray(scanner.MEMORY_BYTES)
        self.rotate = rotate
        self._turns = self.memory[scanner.TURNS_AT] = rotate // 90
        self._list = Subjects(model.CLASSES, self._turns)
        self.subjects = self._list.listed
        self.count = 0  # of subjects
        self.box = bytearray(4)  # of the latest window
        self.dark = False  # whether the view was too dark to see in
        self.unsure = False  # whether something is arriving or leaving, so that another look is due soon
        self.best_moment = False
        self.worth_saving = False

        self._kernel = model.SCANNER
        self._parked = model.PARKED
        self._regions = array("i", bytes(4 * scanner.REGIONS_WORDS))
        self._tracks = [Track(model.CLASSES) for _ in range(MOST_SUBJECTS)]
        self._live = 0  # the tracks in use come first
        self._search = Search()
        self._examined: Track | None = None
        self._verdict = bytearray(model.CLASSES)
        self._judged = self._started = self._idle = self._upheaval = self._long_gap = False
        self._windows = self._differing = self._fruitless = 0
        # These count usual periods, but for the last.
        self._pace = 0  # since the last capture that was not idle
        self._calm = 0  # for which captures that change nothing may be idle
        self._captures = 0  # since the last that was not idle

        self._kernel.attach(self.memory)
        scanner.ignore_border(self.memory)
        for left, top, width, height in ignore:
            zone = scanner.from_upright(left, top, width, height, self._turns)
            self._kernel.mark(self.memory, zone, scanner.IGNORED)

    def scan(self, elapsed_ms: int, triggered: bool = False) -> None:
        """Take in `view`. `elapsed_ms` is the time since the capture before, or -1 if that is not known."""
        memory = self.memory
        self._kernel.compare(memory, self.view)
        outcome = memory[scanner.OUTCOME_AT]
        if self._idle and not (outcome or self._live or triggered):
            self._pace = _LONG_GAP
            return
        periods = _LONG_GAP if elapsed_ms < 0 else min(elapsed_ms // _USUAL_PERIOD_MS, _LONG_GAP) or 1
        self._pace += periods
        self._captures += 1
        differing = scanner.differing_cells(memory)
        is_unchanged = outcome <= scanner.STILL and 16 * abs(differing - self._differing) <= differing
        self._idle = is_unchanged and self._pace < self._calm and not triggered
        if self._idle:
            for index in range(self._live):
                self._kernel.mark(memory, self._tracks[index].box, HELD)
            return

        self._search.next_capture()
        self._fruitless = max(self._fruitless - self._pace, 0)
        self._windows = 1 if self.count or self._fruitless > _RESTLESS else _MOST_WINDOWS
        self._long_gap = periods == _LONG_GAP
        self.dark = outcome == scanner.DARK
        if self.dark:
            self._live = self._windows = 0
        elif not self._started:
            self._started = True
            self._heal(WHOLE_VIEW)
            self._search.sweep()
        else:
            self._upheaval = differing > self._differing + _UPHEAVAL
            self._differing = differing
            self._follow_regions()
            if triggered and not self._live:
                self._search.sweep()

    def next_region(self, pixels: bytearray) -> bool:
        """Crop the region that most needs the network into `pixels`. False if none does."""
        if self._idle:
            return False
        self._conclude()
        track = self._windows and (self._most_urgent() or self._new_track(self._search.next_box()))
        if not track:
            return False
        self._windows -= 1
        self._examined = track
        box = self._sharpest_part(track.box) if track.close_up else track.box
        self._kernel.crop(self.memory, self.view, box, pixels)
        scanner.write_upright(box, self._turns, self.box, 0)
        return True

    def in_doubt(self, network: "Network") -> bool:
        """Whether a deeper stage could change what the latest region is taken for."""
        track = self._examined
        agrees = track and track.label and network.label == track.label
        return network.confidence < (_SURE_AGAIN if agrees else _SURE_ENOUGH)

    def judge(self, logits: bytearray) -> None:
        """Take the node's own answer for the latest region."""
        log_odds(logits, self._verdict, len(logits))
        self._judged = True

    def overrule(self, label: int, confidence: int) -> None:
        """Take the host's answer in its place. `confidence` is out of CERTAIN."""
        quarters = 0  # of a nat, over all the other classes; over the best of them it is about one more
        while quarters < len(CONFIDENCES) and CONFIDENCES[quarters] << 4 < confidence:
            quarters += 1
        lead = 2 * quarters + 2
        for other in range(len(self._verdict)):
            self._verdict[other] = EVEN + lead if other == label else EVEN - lead
        self._judged = True

    def settle(self) -> bool:
        """End the capture. True if `subjects` has changed enough to tell the host."""
        self.best_moment = False
        if self._idle:
            return False
        self._conclude()
        self.unsure = self._search.sweep_left > 0 and not self.dark
        self._calm = 0 if self.dark else _LONGEST_CALM
        is_promising = False
        index = self._live
        while index:
            index -= 1
            track = self._tracks[index]
            if not self._keep(track):
                self._drop(index)
            elif track.label or track.evidence[0] < EVEN:
                is_promising = True
        if self._upheaval and not is_promising:
            self._heal(WHOLE_VIEW)
            self._live = self._differing = 0
        self._kernel.learn(self.memory, 1 if self._long_gap else _LEARNING_SHIFT)
        if self.unsure or (not self._live and self._differing):
            self._calm = 0
        changed = self._list.update(self._tracks, self._live, self._pace)
        self.worth_saving = self.worth_saving or changed or (self._differing > _LARGE and not self._live)
        self.count = self._list.count
        self.best_moment = self._list.best_moment
        self._pace = self._captures = 0
        self._upheaval = False
        return changed

    def save(self, buffer: bytearray) -> int:
        """Write the background and the subjects at the start of `buffer`, and return STATE_BYTES."""
        from specinf_node.vision.background import pack_background

        pack_background(self.memory, buffer)
        count = 0
        for track in self._tracks[: self._live]:
            if track.label and not track.missed:
                track.save(buffer, _TRACKS_AT + count * TRACK_BYTES)
                count += 1
        buffer[_TRACKS_AT - 3] = count
        buffer[_TRACKS_AT - 2] = self._list.last_number
        buffer[_TRACKS_AT - 1] = self._search.sweep_left > 0
        self.worth_saving = False
        return self.STATE_BYTES

    def restore(self, buffer: bytearray) -> None:
        from specinf_node.vision.background import unpack_background

        unpack_background(buffer, self.memory)
        self._live, self._list.last_number, was_sweeping = buffer[_TRACKS_AT - 3 : _TRACKS_AT]
        if was_sweeping:
            self._search.sweep()
        for index in range(self._live):
            self._tracks[index].restore(buffer, _TRACKS_AT + index * TRACK_BYTES)
            self._kernel.mark(self.memory, self._tracks[index].box, HELD)
        self._started = True
        self._list.update(self._tracks, self._live, 0)
        self.count = self._list.count

    def _follow_regions(self) -> None:
        self._kernel.find(self.memory, self._regions, _SHARPNESS)
        for region in range(self._regions[0]):
            self._assign(1 + region * scanner.REGION_WORDS)
        for index in range(self._live):
            track = self._tracks[index]
            if track.cells:
                track.follow(self._pace, track.outline < _GHOST * track.cells)
            elif track.label and not (track.lease or track.missed or scanner.at_edge(track.box)):
                self._search.vanished = track.box

    def _assign(self, at: int) -> None:
        """Give a region to the track that it continues, or to a new one."""
        regions = self._regions
        box = regions[at + scanner.REGION_BOX]
        cells = regions[at + scanner.REGION_CELLS]
        moved = regions[at + scanner.REGION_MOVED]
        outline = regions[at + scanner.REGION_OUTLINE]
        size = area(box)
        track = None
        closest = 0
        for index in range(self._live):
            other = self._tracks[index]
            shared = overlap(other.box, box, 0)
            closeness = 0
            if other.lease:
                is_within = shared == size and 8 * size < area(other.box)
                if shared and moved:
                    other.stir(moved, is_within)
                if is_within:
                    return
            elif not other.cells:
                closeness = (3 * shared + overlap(other.box, box, _REACH) << 6) // (size + area(other.box))
                closeness <<= other.label > 0
            elif other.label and 4 * shared >= 3 * size:
                closeness = 1  # a larger region has it already, so this is another part of the same subject
            if closeness > closest:
                closest = closeness
                track = other
        if outline < _GHOST * cells and not (track and track.label):
            self._heal(box)
        elif track := track or self._new_track(box):
            track.seen_box = scanner.union(track.seen_box, box) if track.cells else box
            track.cells += cells
            track.moved += moved
            track.outline += outline

    def _new_track(self, box: int) -> "Track | None":
        """When all are in use, one that has neither a label nor a region gives way."""
        if box and self._live == MOST_SUBJECTS:
            for index in range(MOST_SUBJECTS):
                if not (self._tracks[index].label or self._tracks[index].cells):
                    self._drop(index)
                    break
        if not box or self._live == MOST_SUBJECTS:
            return None
        track = self._tracks[self._live]
        self._live += 1
        track.start(box)
        return track

    def _most_urgent(self) -> "Track | None":
        chosen = None
        most = 0
        for index in range(self._live):
            track = self._tracks[index]
            if track.wait <= 0 and (track.cells or track.lease):
                urgency = (1 + track.cells + min(track.stirred, track.cells or _LARGE)) * (1 - track.wait)
                if urgency > most:
                    most = urgency
                    chosen = track
        return chosen

    def _sharpest_part(self, box: int) -> int:
        self._kernel.find(self.memory, self._regions, _CLOSE_UP_SHARPNESS)
        for region in range(self._regions[0]):
            part = self._regions[1 + region * scanner.REGION_WORDS]
            if overlap(part, box, 0) == area(part) and 16 * area(part) > area(box):
                return part
        return box

    def _conclude(self) -> None:
        """The latest region's verdict can no longer be overruled."""
        track = self._examined
        judged = self._judged
        self._examined = None
        self._judged = False
        if not track or not judged:
            return
        wariness = _WARINESS if self._fruitless > _RESTLESS and not track.label else 0
        if not track.looks and area(track.box) < _SMALL and scanner.at_edge(track.box):
            wariness = _SLIVER
        if wariness:
            for label in range(1, len(self._verdict)):
                self._verdict[label] = max(self._verdict[label] - wariness, 0)
        parked = self._parked
        sits = track.label and track.label != parked and 4 * track.moved < track.cells
        if sits and parked and self._verdict[parked] > EVEN:  # nobody turns into a vehicle by sitting down
            self._verdict[parked] = self._verdict[track.label] = EVEN
        track.weigh(self._verdict)
        if not track.cells:
            self._conclude_search(track)
            return
        size = area(track.box)
        if track.label:
            self._search.sweep_left = 0
            self._list.find_parts(track, self._tracks, self._live)
        elif track.evidence[0] > EVEN:
            self._fruitless += 1
        if size < _SMALL and not (track.label or self.count):
            self._search.movement = self._search.movement or track.box
        if size < _LARGE:
            track.close_up = False
        elif self._verdict[0] > EVEN or self._verdict[track.label] < EVEN:
            track.close_up = not track.close_up
            if track.looks == 1:
                track.shake()

    def _conclude_search(self, track: Track) -> None:
        verdict = self._verdict
        search = self._search
        needed = search.needed if track.looks == 1 else _STILL_FOUND
        if track.label and track.label != self._parked and verdict[track.label] >= EVEN + needed:
            track.grant_lease()
            search.movement = search.sweep_left = 0
        else:
            track.label = track.lease = 0

    def _keep(self, track: Track) -> bool:
        """Tell the background what a track is, and say whether to follow it further."""
        cells = track.cells
        moved = track.moved
        track.cells = track.moved = track.outline = 0
        if track.lease:
            track.lease = max(track.lease - self._captures, 0)
            self._calm = min(self._calm, track.lease)
            return track.lease > 0 and not self._is_duplicate(track)
        was_missed = track.missed
        track.missed = not cells
        if not cells:
            self.unsure = self.unsure or (track.label > 0 and not was_missed)
            return track.label > 0 and not (was_missed or self._long_gap)
        self._calm = min(self._calm, track.wait if track.label and not moved else 0)
        if track.rejected():
            if 4 * moved < cells:
                self._heal(track.box)
                return False
            self._kernel.mark(self.memory, track.box, scanner.TOLERATE)
            return True
        if track.label or track.looks < _HELD_LOOKS:
            self._kernel.mark(self.memory, track.box, HELD)
        self.unsure = self.unsure or not track.label
        return True

    def _is_duplicate(self, track: Track) -> bool:
        for index in range(self._live):
            other = self._tracks[index]
            smaller = min(area(other.box), area(track.box))
            is_alike = other is not track and other.label == track.label and not other.missed
            if is_alike and 2 * overlap(other.box, track.box, 0) > smaller:
                return True
        return False

    def _heal(self, box: int) -> None:
        self._kernel.mark(self.memory, box, HEAL)
        self.worth_saving = True

    def _drop(self, index: int) -> None:
        tracks = self._tracks
        self._live -= 1
        tracks[index].label = 0
        tracks[index], tracks[self._live] = tracks[self._live], tracks[index]
