"""Makes labelled windows like those that a watching node crops, from photographs and drawn figures.

A region is seldom a tidy box around one subject. It may take in a shadow or a second subject, hold only the
part that moved, or be cut by the edge of the view. `KINDS` lists every kind of scene and its share.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import cos, exp, pi, sin
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from specinf_host.model import crop
from specinf_tools.training.recipes.visitors import figures
from specinf_tools.training.recipes.visitors.camera import windows_of
from specinf_tools.training.recipes.visitors.photographs import (
    ANIMAL,
    NOTHING,
    PERSON,
    SIDE,
    SYNSETS,
    THUMBNAILS,
    VEHICLE,
    Photographs,
)

CANVAS = 64  # the side at which a scene is put together
BATCH = 128  # of scenes that take up the same number of the view's pixels
SMALL_SHARE = 0.25  # of scenes are smaller than the window, and are enlarged by the crop
SURE = {NOTHING: 1, PERSON: 0.94, ANIMAL: 0.95, VEHICLE: 0.92}  # the least score of a box to learn from
SMALLEST_SUBJECT = 16  # pixels of a photograph
SMALLEST_ENLARGED = 44  # of Tiny ImageNet's, which have half as many
LEAST_DIFFERENCE = 28  # out of 255: a subject that is fainter against its background makes no region

WILD = "badlands bamboo_forest botanical_garden campsite corn_field rainforest river swamp trench valley yard"
HOMELY = "bathroom bedroom classroom conference_room corridor dining_room kitchen living_room lobby office"
PAVED = "courtyard driveway highway parking_lot corridor lobby baseball_field golf_course track desert"
# These show trains, boats, aircraft, fish or people that have no box.
CROWDED = "aquarium harbor railroad_track runway stadium subway_station mirflickr_occupied"

# How often a box is drawn. Capston's photographs are copies of a few.
TOPIC_WEIGHTS = {"capston": 0.6, "deer": 2.0} | {synset: weight for synset, (_, weight) in SYNSETS.items()}

EXAMPLE = np.dtype([("window", "u1", (crop.SIDE, crop.SIDE, 3)), ("label", "i4")])


class Lottery:
    """Draws indices in proportion to their weights."""

    def __init__(self, weights: np.ndarray) -> None:
        self.indices = np.flatnonzero(weights).tolist()
        self.totals = list(accumulate(weights[self.indices].tolist()))

    def draw(self, random: Random) -> int:
        return random.choices(self.indices, cum_weights=self.totals)[0]


class SceneMaker:
    """Draws from the photographs that train, or from those that are `held` out."""

    def __init__(self, photographs: Photographs, held: bool) -> None:
        self.photographs = photographs
        self.random = Random()
        topics, boxes = photographs.topics, photographs.boxes
        self.first_box = np.searchsorted(boxes["photograph"], np.arange(len(topics) + 1))
        self.edges, self.scores = np.ascontiguousarray(boxes["edges"]), np.ascontiguousarray(boxes["score"])

        def among(names: str) -> np.ndarray:
            return np.isin(topics, names.split())

        ours = photographs.held == held
        empty = ours & ~among(CROWDED) & ~np.isin(topics, list(SYNSETS))
        wild = among(WILD) + 3.0 * among("rainforest bamboo_forest deer")
        self.anywhere = Lottery(empty * (1 + 1.5 * wild + 2 * among(HOMELY) - 0.6 * among("capston")))
        self.wild = Lottery(empty * wild)
        self.paved = Lottery(empty * among(PAVED))
        self.subjects = {
            label: Lottery(self._box_weights(label) * ours[boxes["photograph"]]) for label in SURE
        }

        labels, weights = np.array([THUMBNAILS[topic] for topic in photographs.thumbnail_topics.tolist()]).T
        weights *= (np.arange(len(labels)) % 25 == 0) == held
        self.thumbnails = {label: Lottery(weights * (labels == label)) for label in SURE}

    def examples(self, count: int, seed: int, kinds: Sequence["SceneKind"] = ()) -> np.ndarray:
        """Records of type `EXAMPLE`. The same seed gives the same ones."""
        self.random.seed(seed)
        rng = np.random.default_rng(seed)
        kinds = kinds or KINDS
        chosen = self.random.choices(kinds, [kind.share for kind in kinds], k=count)
        examples = np.empty(count, EXAMPLE)
        examples["label"] = [kind.label for kind in chosen]
        for start in range(0, count, BATCH):
            side = self.random.randint(crop.SMALLEST_SQUARE, 28) if self._chance(SMALL_SHARE) else crop.SIDE
            scenes = [
                make(self, label).resize((side, side), Image.Resampling.BOX).tobytes()
                for label, _, make in chosen[start : start + BATCH]
            ]
            pixels = np.frombuffer(b"".join(scenes), np.uint8).reshape(-1, side, side, 3)
            examples["window"][start : start + BATCH] = windows_of(pixels, rng)
        return examples[rng.permutation(count)]

    def whole(self, label: int) -> Image.Image:
        """A photographed subject, usually framed well. A loose frame puts it anywhere within."""
        photograph, x, y, width, height = self._subject(label)
        longer = max(width, height)
        side = longer * (
            self.random.uniform(1.2, 1.9) if self._chance(0.3) else self.random.uniform(0.95, 1.3)
        )
        slack = 0.9 if self._chance(0.35) else 0.25
        x += slack * self.random.uniform(-0.5, 0.5) * max(side - width, 0.2 * side)
        y += slack * self.random.uniform(-0.5, 0.5) * max(side - height, 0.2 * side)
        return self._cut(photograph, x, y, side, self._tilt())

    def part(self, label: int) -> Image.Image:
        """The part of a subject that moved, or that the edge of the view leaves."""
        photograph, x, y, width, height = self._subject(label, smallest=32)
        side = max(width, height) * self.random.uniform(0.5, 1)
        if self._chance(0.4):
            x += self.random.choice([-1, 1]) * (side / 2 - min(width, side) * self.random.uniform(0, 0.4))
        elif self._chance(0.25):
            y -= self.random.uniform(0.3, 0.5) * height
        else:
            y += (height - side) * (0.5 if self._chance(0.25) else self.random.uniform(-0.65, 0))
            x += width * self.random.uniform(-0.15, 0.15)
        return self._cut(photograph, x, y, side, self._tilt())

    def aside(self, label: int) -> Image.Image:
        """A strip with a subject, set into a wide scene: a large region often has its subject at one side."""
        random = self.random
        if label == NOTHING:
            subject, width = self.background(label), random.uniform(0.25, 0.6)
        else:
            photograph, x, y, across, down = self._subject(label, smallest=32)
            if across > 0.65 * down:
                return self.aside(label)
            side = down * random.uniform(0.7, 1.4)
            subject = self._cut(photograph, x, y - max(down - side, 0) / 2, side, 0, slide=False)
            width = across / side
        reach = 0.5 if self._chance(0.3) else 0.5 - width / 2
        shift = int(CANVAS * reach * random.choice([-1, 1]) * (1 - random.random() ** 2))
        mask = np.clip((width / 2 + 0.06 - np.abs(np.linspace(-0.5, 0.5, CANVAS))) * 2500, 0, 255)
        scene = self.background(NOTHING, self.wild if label == ANIMAL else None, least=64)
        scene.paste(subject, (shift, 0), Image.fromarray(np.tile(mask.astype(np.uint8), (CANVAS, 1))))
        return scene

    def head(self, label: int) -> Image.Image:
        """Someone who sits still moves little but the head and shoulders."""
        photograph, x, y, width, height = self._subject(label, smallest=40)
        side = max(min(width, 0.6 * height) * self.random.uniform(0.8, 1.2), 16)
        y += side * self.random.uniform(0.25, 0.5) - height / 2
        return self._cut(photograph, x + self.random.gauss(0, side / 10), y, side, self._tilt())

    def turned(self, label: int) -> Image.Image:
        """Lying, falling or under a steep camera."""
        angle = self.random.choice([-1, 1]) * self.random.uniform(0.4, 1.9)
        if label == NOTHING:
            return self.background(label, angle=angle)
        photograph, x, y, width, height = self._subject(label)
        return self._cut(photograph, x, y, max(width, height) * self.random.uniform(0.9, 1.3), angle)

    def background(
        self, label: int, places: Lottery | None = None, angle: float | None = None, least: float = 20
    ) -> Image.Image:
        """A square that is clear of every box."""
        while True:
            photograph = (places or self.anywhere).draw(self.random)
            side = min(least * (1.2 * SIDE / least) ** self.random.random(), SIDE)
            x, y = (self.random.uniform(side / 2, SIDE - side / 2) for _ in range(2))
            if places is self.paved:
                side = self.random.uniform(16, 48)
                y = SIDE - side / 2
            if self._is_clear(photograph, x, y, side):
                return self._cut(photograph, x, y, side, self._tilt() if angle is None else angle)

    def ground(self, label: int) -> Image.Image:
        """A floor, a road or paving, from above."""
        scene = self.background(label, self.paved, 0)
        if self._chance(0.35):
            pen, step = ImageDraw.Draw(scene, "RGBA"), self.random.randint(5, 40)
            ink = (*[self.random.choice([0, 255])] * 3, self.random.randint(20, 130))
            slope, width = self.random.uniform(-20, 20), self.random.randint(1, 3)
            for at in range(-self.random.randint(16, 30), CANVAS + 20, step):
                pen.line((at, 0, at + slope, CANVAS), ink, width)
                if step < 20:
                    pen.line((0, at, CANVAS, at - slope), ink, width)
        return scene

    def thumbnail(self, label: int) -> Image.Image:
        pixels = self.photographs.thumbnails[self.thumbnails[label].draw(self.random)]
        side = self.random.uniform(24, 32)
        left, top = (self.random.uniform(0, 32 - side) for _ in range(2))
        box = left, top, left + side, top + side
        return Image.fromarray(pixels).resize((CANVAS, CANVAS), Image.Resampling.BICUBIC, box)

    def pasted(self, label: int) -> Image.Image:
        """A subject or two, roughly cut out, in a place where no photographer had them."""
        scene = self._setting(label, steep=self._chance(0.2))
        is_pair = self._chance(0.25)
        for _ in range(1 + is_pair):
            side = int(
                CANVAS * (self.random.uniform(0.4, 0.8) if is_pair else self.random.uniform(0.5, 1.15))
            )
            subject = self._cut_out(label).resize((side, side), Image.Resampling.BILINEAR)
            if label == PERSON and self._chance(0.3):
                subject = subject.rotate(self.random.uniform(-110, 110), Image.Resampling.BILINEAR)
            spread = max(7, 0.4 * (CANVAS - side))
            left, top = (int((CANVAS - side) / 2 + self.random.gauss(0, spread)) for _ in range(2))
            picture = subject.crop((-left, -top, CANVAS - left, CANVAS - top))
            if _difference(picture, scene) < LEAST_DIFFERENCE:
                return self.pasted(label)
            scene.paste(picture, mask=picture)
        return self._behind_leaves(scene, 0.15) if self._chance(0.25 if label == ANIMAL else 0.1) else scene

    def drawn(self, label: int, figure: Callable[[Random], list[figures.Part]]) -> Image.Image:
        random = self.random
        elevation = (
            random.uniform(0, 0.6) if label == ANIMAL or self._chance(0.35) else random.uniform(0.5, 1.55)
        )
        reach = 0.33 if self._chance(0.3) else 0.08
        offset = random.uniform(-reach, reach), random.uniform(-reach, reach)
        fill = random.uniform(0.5, 1.05)
        picture, shadow = figures.draw_figure(random, figure(random), elevation, CANVAS, fill, offset)
        scene = self._setting(label, steep=elevation > 0.6)
        if _difference(picture, scene) < LEAST_DIFFERENCE:
            return self.drawn(label, figure)
        darkness = 0.7 * random.random() ** 2
        scene.paste((0, 0, 0), mask=shadow.point([0] * 255 + [int(255 * darkness)]))
        scene.paste(self._textured(picture), mask=picture)
        return self._behind_leaves(scene, 0.15) if self._chance(0.4 if label == ANIMAL else 0.05) else scene

    def leaves(self, label: int) -> Image.Image:
        """Leaves at the lens. A subject that shows behind a few of them still counts."""
        if label != NOTHING:
            return self._behind_leaves(self.whole(label), 0.25)
        if self._chance(0.15):
            return self._behind_leaves(self._behind_leaves(self.part(VEHICLE), 1.5), 1.5)
        return self._behind_leaves(self.background(label), self.random.uniform(0.3, 1.5))

    def lit(self, label: int) -> Image.Image:
        """A background with a patch of sun or shade, a glint, or a camera's date stamp."""
        random = self.random
        scene = self.ground(label) if self._chance(0.4) else self.background(label)
        if self._chance(0.15):
            stamp = Image.new("L", (CANVAS, 12), random.choice([0, 255]))
            ImageDraw.Draw(stamp).text((-2, 0), f"{random.getrandbits(12)}:{random.getrandbits(20)} PM", 128)
            stamp = ImageOps.autocontrast(stamp).resize((random.randint(64, 128), random.randint(8, 30)))
            scene.paste(stamp, (0, random.choice([0, CANVAS - stamp.height])))
            return scene
        patch = Image.new("L", (CANVAS, CANVAS))
        corners = [(random.uniform(-10, 74), random.uniform(-10, 74)) for _ in range(random.randint(3, 5))]
        ImageDraw.Draw(patch).polygon(corners, random.randint(60, 190))
        ink = random.choice([(0, 0, 0), (255, 250, 235)])
        scene.paste(ink, mask=patch.filter(ImageFilter.BoxBlur(random.randint(0, 4))))
        return scene

    def _cut_out(self, label: int) -> Image.Image:
        """An RGBA picture of a subject without its surroundings."""
        extent = 0.85, 0.85
        if label != PERSON and self._chance(0.35):
            subject = Image.fromarray(self.photographs.thumbnails[self.thumbnails[label].draw(self.random)])
        elif label == NOTHING and self._chance(0.6):
            subject = self.background(label, self.wild).reduce(2)
        else:
            photograph, x, y, width, height = self._subject(label, smallest=24)
            side = 1.15 * max(width, height)
            subject = self._cut(photograph, x, y, side, 0, slide=False).reduce(2)
            extent = width / side, height / side
        subject.putalpha(_subject_mask(np.asarray(subject), *extent))
        return subject

    def _setting(self, label: int, steep: bool) -> Image.Image:
        if self._chance(0.85 if label == ANIMAL else 0.08):
            return self.background(NOTHING, self.wild)
        if steep and self._chance(0.7):
            return self.ground(NOTHING)
        return self.background(NOTHING, least=self.random.choice([20, 64]))

    def _textured(self, picture: Image.Image) -> Image.Image:
        """Flat colours take on the light and shade of some photograph."""
        pixels = self.photographs.pixels[self.anywhere.draw(self.random), 48:112, 32:96, 1]
        strength = self.random.uniform(0.1, 0.7)
        texture = Image.fromarray((128 + strength * (pixels - pixels.mean())).clip(0, 255).astype(np.uint8))
        shading = texture.convert("RGB")
        return Image.blend(ImageChops.overlay(picture.convert("RGB"), shading), shading, 0.15 * strength)

    def _behind_leaves(self, scene: Image.Image, cover: float) -> Image.Image:
        picture = figures.draw_leaves(self.random, CANVAS, cover)
        blur = ImageFilter.BoxBlur(self.random.choice([0, 0, 1, 2]))
        scene.paste(self._textured(picture).filter(blur), mask=picture.getchannel("A").filter(blur))
        return scene

    def _subject(self, label: int, smallest: float = 0) -> tuple[int, float, float, float, float]:
        """A box: its photograph, centre and size."""
        while True:
            box = self.subjects[label].draw(self.random)
            left, top, right, bottom = self.edges[box].tolist()
            if max(right - left, bottom - top) >= smallest:
                photograph = int(self.photographs.boxes["photograph"][box])
                return photograph, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top

    def _box_weights(self, label: int) -> np.ndarray:
        """Crowds count for less, and so do faces beside whole bodies. A rider's mount is left out."""
        boxes = self.photographs.boxes
        width, height = (self.edges[:, 2:] - self.edges[:, :2]).T
        topics = self.photographs.topics[boxes["photograph"]]
        smallest = np.where(np.isin(topics, list(SYNSETS)), SMALLEST_ENLARGED, SMALLEST_SUBJECT)
        sure = (boxes["label"] == label) & (self.scores >= SURE[label])
        sure &= (np.maximum(width, height) >= smallest) & (np.minimum(width, height) >= 5)
        if label == ANIMAL:  # the detector sees birds in sunsets and flags
            sure &= (self.scores > 0.985) | (topics == "mirflickr_occupied")
        weights = sure / np.bincount(boxes["photograph"], sure).clip(1)[boxes["photograph"]] ** 0.5
        weights *= np.minimum(np.maximum(width, height) / 28, 1)
        weights *= [TOPIC_WEIGHTS.get(topic, 1) for topic in topics.tolist()]
        if label == PERSON:
            return weights * np.clip(height / (width + 1) / 2, 0.5, 1.3)
        people = (boxes["label"] == PERSON) & (self.scores > 0.7)
        for box in np.flatnonzero(sure):
            near = self._boxes_in(boxes["photograph"][box])
            overlaps = _overlaps(self.edges[near][people[near]], self.edges[box])
            weights[box] *= overlaps.sum() < 0.08 * width[box] * height[box]
        return weights

    def _boxes_in(self, photograph: int) -> slice:
        return slice(self.first_box[photograph], self.first_box[photograph + 1])

    def _is_clear(self, photograph: int, x: float, y: float, side: float) -> bool:
        """A square may clip the corner of a box, and more of a doubtful one."""
        near = self._boxes_in(photograph)
        if near.start == near.stop:
            return True
        x, y = (min(max(centre, side / 2), SIDE - side / 2) for centre in (x, y))
        square = np.array([x - side / 2, y - side / 2, x + side / 2, y + side / 2], np.float32)
        return bool(_overlaps(self.edges[near], square) @ self.scores[near] < 0.015 * side**2)

    def _cut(
        self, photograph: int, x: float, y: float, side: float, angle: float, slide: bool = True
    ) -> Image.Image:
        """A square of a photograph, turned and a little stretched. Like the crop, it slides to fit."""
        stretch = exp(self.random.uniform(-0.22, 0.12))  # most were squeezed to a square
        across, down = side * stretch, side
        if slide:
            across, down = min(across, SIDE), min(down, SIDE)
            x, y = min(max(x, across / 2), SIDE - across / 2), min(max(y, down / 2), SIDE - down / 2)
        pixels, size = self.photographs.pixels[photograph], (CANVAS, CANVAS)
        if slide and not angle:
            box = max(x - across / 2, 0), max(y - down / 2, 0), x + across / 2, y + down / 2
            return Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR, box)
        reach = int(side * 0.75) + 2
        rows, columns = (_mirrored(int(centre) - reach, 2 * reach) for centre in (y, x))
        picture, x, y = Image.fromarray(pixels.take(rows, 0).take(columns, 1)), reach + x % 1, reach + y % 1
        a, b = across * cos(angle) / CANVAS, -across * sin(angle) / CANVAS
        d, e = down * sin(angle) / CANVAS, down * cos(angle) / CANVAS
        matrix = a, b, x - (a + b) * CANVAS / 2, d, e, y - (d + e) * CANVAS / 2
        return picture.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)

    def _tilt(self) -> float:
        return self.random.gauss(0, pi / 14) if self._chance(0.25) else 0

    def _chance(self, share: float) -> bool:
        return self.random.random() < share


class SceneKind(NamedTuple):
    label: int
    share: float
    make: Callable[[SceneMaker, int], Image.Image]


# Every kind that shows a person also shows animals, or the kind itself would mean `person`.
KINDS = [
    SceneKind(NOTHING, 23, SceneMaker.background),
    SceneKind(NOTHING, 2, SceneMaker.whole),
    SceneKind(NOTHING, 2, SceneMaker.aside),
    SceneKind(NOTHING, 2, SceneMaker.turned),
    SceneKind(NOTHING, 2, SceneMaker.ground),
    SceneKind(NOTHING, 3.5, SceneMaker.thumbnail),
    SceneKind(NOTHING, 3, SceneMaker.pasted),
    SceneKind(NOTHING, 3, SceneMaker.leaves),
    SceneKind(NOTHING, 2, SceneMaker.lit),
    SceneKind(NOTHING, 1, partial(SceneMaker.drawn, figure=figures.furniture)),
    SceneKind(PERSON, 17, SceneMaker.whole),
    SceneKind(PERSON, 3.5, SceneMaker.aside),
    SceneKind(PERSON, 2, SceneMaker.head),
    SceneKind(PERSON, 4.5, SceneMaker.part),
    SceneKind(PERSON, 1.7, SceneMaker.turned),
    SceneKind(PERSON, 0.7, SceneMaker.thumbnail),
    SceneKind(PERSON, 2.5, SceneMaker.pasted),
    SceneKind(PERSON, 1, SceneMaker.leaves),
    SceneKind(PERSON, 6, partial(SceneMaker.drawn, figure=figures.person)),
    SceneKind(ANIMAL, 7, SceneMaker.whole),
    SceneKind(ANIMAL, 0.8, SceneMaker.aside),
    SceneKind(ANIMAL, 2, SceneMaker.part),
    SceneKind(ANIMAL, 0.4, SceneMaker.turned),
    SceneKind(ANIMAL, 4.5, SceneMaker.thumbnail),
    SceneKind(ANIMAL, 6, SceneMaker.pasted),
    SceneKind(ANIMAL, 1, SceneMaker.leaves),
    SceneKind(ANIMAL, 1.3, partial(SceneMaker.drawn, figure=figures.quadruped)),
    SceneKind(ANIMAL, 1.4, partial(SceneMaker.drawn, figure=figures.ape)),
    SceneKind(VEHICLE, 3.5, SceneMaker.whole),
    SceneKind(VEHICLE, 0.8, SceneMaker.part),
    SceneKind(VEHICLE, 1.2, SceneMaker.thumbnail),
    SceneKind(VEHICLE, 0.6, SceneMaker.pasted),
    SceneKind(VEHICLE, 2, partial(SceneMaker.drawn, figure=figures.car)),
]


def _overlaps(edges: np.ndarray, other: np.ndarray) -> np.ndarray:
    sides = np.maximum(np.minimum(edges[:, 2:], other[2:]) - np.maximum(edges[:, :2], other[:2]), 0)
    return sides[:, 0] * sides[:, 1]


def _difference(picture: Image.Image, scene: Image.Image) -> float:
    """How far an RGBA picture's colours are from those that it will hide. A mere speck scores 0."""
    front, back = np.asarray(picture)[::3, ::3], np.asarray(scene)[::3, ::3]
    solid = front[..., 3] > 128
    return float(np.abs(front[solid, :3] - back[solid].mean(0)).mean()) if solid.sum() > 12 else 0


def _mirrored(start: int, length: int) -> np.ndarray:
    """Rows or columns of a photograph that is reflected at its edges."""
    places = np.arange(start, start + length) % (2 * SIDE)
    return np.minimum(places, 2 * SIDE - 1 - places)


def _subject_mask(pixels: np.ndarray, width: float, height: float) -> Image.Image:
    """A mask of the subject in the middle of a picture: the colours that are commoner there than around."""
    axis = np.linspace(-1, 1, len(pixels))
    distance = (axis[:, None] / height) ** 4 + (axis / width) ** 4
    prior = 0.9 / (1 + (1.6 * distance) ** 2)
    bins = (pixels // 43) @ np.array([36, 6, 1])
    inside = np.bincount(bins.ravel(), prior.ravel() ** 2, 216) / (prior**2).sum()
    outside = np.bincount(bins.ravel(), (1 - prior.ravel()) ** 4, 216) / ((1 - prior) ** 4).sum()
    odds = prior / (1 - prior) * ((inside + 0.002) / (outside + 0.002))[bins]
    belief = Image.fromarray((255 * odds / (1 + odds)).astype(np.uint8)).filter(ImageFilter.BoxBlur(1))
    return belief.point(np.clip((np.arange(256) - 100) * 4, 0, 255).tolist())
