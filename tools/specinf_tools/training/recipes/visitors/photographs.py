"""The public photographs that `visitors` learns from, read into arrays with their boxes."""

import csv
import gzip
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from PIL import Image

from specinf_host.errors import UserError

CLASSES = ["nothing", "person", "animal", "vehicle"]
NOTHING, PERSON, ANIMAL, VEHICLE = range(len(CLASSES))
SIDE = 128  # of every photograph
HELD_ONE_IN = 25

DETECTED = {
    "person": PERSON,
    **dict.fromkeys(["bear", "bird", "cat", "cow", "dog", "elephant"], ANIMAL),
    **dict.fromkeys(["giraffe", "horse", "sheep", "zebra"], ANIMAL),
    **dict.fromkeys(["bicycle", "bus", "car", "motorcycle", "truck"], VEHICLE),
}
MODEL_LABELLED = {"miniplaces": "data/images/train/**/*.jpg", "mirflickr": "images/*.jpg"}

# CIFAR's classes, with the class that each stands for and how often it is drawn. The rest are left out.
# Apes and bears count most, since they are what a small network takes for people.
THUMBNAILS = {
    name: (label, weight)
    for label, weight, names in [
        (PERSON, 1.0, "baby boy girl man woman"),
        (ANIMAL, 5.0, "chimpanzee"),
        (ANIMAL, 3.0, "bear"),
        (ANIMAL, 1.5, "cattle elephant fox kangaroo leopard porcupine rabbit raccoon skunk squirrel wolf"),
        (ANIMAL, 0.7, "beaver camel lion mouse otter possum shrew tiger deer bird"),
        (ANIMAL, 0.4, "cat dog horse"),
        (VEHICLE, 1.0, "automobile bus motorcycle pickup_truck tractor"),
        (VEHICLE, 0.6, "truck"),
        (NOTHING, 2.0, "bed chair couch forest lamp table wardrobe"),
        (NOTHING, 1.0, "apple bottle bowl bridge can castle clock cloud cup house keyboard maple_tree"),
        (NOTHING, 1.0, "mountain mushroom oak_tree orchid palm_tree pear pine_tree plain poppy road rose"),
        (NOTHING, 1.0, "sea skyscraper sunflower sweet_pepper telephone tulip willow_tree"),
    ]
    for name in names.split()
}

# The same for Tiny ImageNet's classes, by WordNet's numbers. Its things seldom have people with them.
SYNSETS = {
    f"n{number:08}": (label, weight)
    for label, weight, numbers in [
        (ANIMAL, 6.0, [2481823]),  # chimpanzees
        (ANIMAL, 3.0, [2480495, 2486410, 2132136]),  # other primates, and bears
        (ANIMAL, 1.2, [2395406, 2403003, 2410509, 2415577, 2423022, 2504458, 2125311]),  # large mammals
        (ANIMAL, 0.6, [2129165, 2437312, 1882714, 2509815, 2364673]),  # other mammals
        (ANIMAL, 0.8, [1855672, 2002724, 2058221]),  # birds
        (ANIMAL, 0.5, [2085620, 2094433, 2099601, 2099712, 2106662, 2113799]),  # dogs
        (ANIMAL, 0.6, [2123045, 2123394, 2124075]),  # cats
        (VEHICLE, 0.5, [2814533, 3100240, 3670208, 3796401, 3977966, 4146614, 4285008, 4465501, 4487081]),
        (NOTHING, 1.0, [2843684, 2793495, 3930313, 3976657, 4275548, 7734744, 12267677]),  # outdoors
        (NOTHING, 1.0, [2795169, 3014705, 3179701, 3201208, 3637318, 4070727, 4265275, 4398044, 4560804]),
    ]
    for number in numbers
}
TINY_SIDE = 64

BOX = np.dtype([("photograph", "i4"), ("label", "i4"), ("score", "f4"), ("edges", "f4", 4)])


@dataclass(frozen=True)
class Photographs:
    """A box's edges are its left, top, right and bottom, in pixels. Boxes are sorted by photograph."""

    pixels: np.ndarray  # (photograph, 128, 128, 3)
    topics: np.ndarray  # MiniPlaces's kind of place, Tiny ImageNet's class, or else the set's name
    held: np.ndarray  # whether a photograph is kept from training
    boxes: np.ndarray
    thumbnails: np.ndarray  # (thumbnail, 32, 32, 3)
    thumbnail_topics: np.ndarray

    @classmethod
    def read(cls, folder: Path, boxes: Path, cifar10: Path) -> "Photographs":
        """Decodes the sets into `folder` the first time. They take 8 GB there, and in memory."""
        cache = folder / "decoded"
        paths = [cache / f"{field.name}.npy" for field in fields(cls)]
        if not all(path.exists() for path in paths):
            cache.mkdir(parents=True, exist_ok=True)
            arrays = *_read_photographs(folder, boxes), *_read_thumbnails(folder, cifar10)
            for path, array in zip(paths, arrays, strict=True):
                np.save(draft := path.with_name("draft.npy"), array)
                draft.replace(path)
        return cls(*map(np.load, paths))


@dataclass(frozen=True)
class _Entry:
    path: Path
    topic: str
    source: str  # copies of one photograph share it, and so fall on one side of the split
    boxes: list[tuple[int, float, list[float]]]  # label, score, and centre and size as fractions


def find_files(folder: Path, pattern: str) -> list[Path]:
    if found := sorted(folder.glob(pattern)):
        return found
    raise UserError(f"{folder} has no {pattern}: fetch the photographs as docs/visitors.md says")


def _read_photographs(folder: Path, boxes: Path) -> tuple[np.ndarray, ...]:
    entries = [*_miniplaces(folder, boxes), *_mirflickr(folder, boxes), *_capston(folder)]
    entries += [*_tiny_imagenet(folder), *_deer(folder)]
    pixels = np.empty((len(entries), SIDE, SIDE, 3), np.uint8)
    rows = []
    for index, entry in enumerate(entries):
        with Image.open(entry.path) as image:
            image.draft("RGB", (SIDE, SIDE))
            pixels[index] = np.asarray(image.convert("RGB").resize((SIDE, SIDE)))
        for label, score, (x, y, width, height) in entry.boxes:
            rows.append((index, label, score, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)))
    table = np.array(rows, BOX)
    table["edges"] = table["edges"].clip(0, 1) * SIDE
    held = [zlib.crc32(entry.source.encode()) % HELD_ONE_IN == 0 for entry in entries]
    return pixels, np.array([entry.topic for entry in entries]), np.array(held), table


def _model_labelled(folder: Path, boxes: Path, name: str) -> Iterator[_Entry]:
    detections: dict[str, list[tuple[int, float, list[float]]]] = {}
    with gzip.open(find_files(boxes, f"{name}.csv.gz")[0], "rt", newline="") as file:
        for image, label, score, *place in list(csv.reader(file))[1:]:
            # A bicycle alone is no visitor, and with a rider it is a person: its box only bars backgrounds.
            trust = 0.5 if label == "bicycle" else 1
            detections.setdefault(image, []).append(
                (DETECTED[label], trust * float(score), [*map(float, place)])
            )
    for path in find_files(folder / name, MODEL_LABELLED[name]):
        image = path.relative_to(folder / name).as_posix()
        yield _Entry(path, name, image, detections.get(image, []))


def _miniplaces(folder: Path, boxes: Path) -> Iterator[_Entry]:
    for entry in _model_labelled(folder, boxes, "miniplaces"):
        yield _Entry(entry.path, entry.source.split("/")[4], entry.source, entry.boxes)


def _mirflickr(folder: Path, boxes: Path) -> Iterator[_Entry]:
    """The set's own lists overrule the detector, which takes some cats and statues for people."""
    people, dogs, birds = (
        set(find_files(folder / "mirflickr", f"annotations/{name}.txt")[0].read_text().split())
        for name in ("people", "dog", "bird")
    )
    for entry in _model_labelled(folder, boxes, "mirflickr"):
        number = entry.path.stem.removeprefix("im")
        checked = [
            (label, min(score, 0.5) if label == PERSON and number not in people else score, place)
            for label, score, place in entry.boxes
        ]
        occupied = number in people or number in dogs or number in birds
        yield _Entry(entry.path, "mirflickr_occupied" if occupied else "mirflickr", entry.source, checked)


def _capston(folder: Path) -> Iterator[_Entry]:
    """Labels are in YOLO's format: a class, then a box or the corners of an outline."""
    for path in find_files(folder / "capston", "Capston2-11/*/images/*.jpg"):
        boxes = []
        for line in (path.parent.with_name("labels") / f"{path.stem}.txt").read_text().splitlines():
            place = np.array(line.split()[1:], float)
            if len(place) > 4:
                low, high = place.reshape(-1, 2).min(0), place.reshape(-1, 2).max(0)
                place = np.concatenate([(low + high) / 2, high - low])
            boxes.append((PERSON, 1.0, place.tolist()))
        yield _Entry(path, "capston", path.name.split(".rf.")[0], boxes)


def _tiny_imagenet(folder: Path) -> Iterator[_Entry]:
    """Each photograph has one box, as its first and last pixels, though it may show more of the kind."""
    for table in find_files(folder / "tinyimagenet", "tiny-imagenet-200/train/*/*_boxes.txt"):
        if (synset := table.parent.name) in SYNSETS:
            for name, *edges in map(str.split, table.read_text().splitlines()):
                low, high = (np.array(edges, float).reshape(2, 2) + np.array([[0], [1]])) / TINY_SIDE
                box = SYNSETS[synset][0], 1.0, [*(low + high) / 2, *(high - low)]
                yield _Entry(table.parent / "images" / name, synset, name, [box])


def _deer(folder: Path) -> Iterator[_Entry]:
    """Wild deer, many of them from trail cameras. MegaDetector gives a box's corner and size."""
    table = find_files(folder / "deer", "automl_training/deer_cxl/output.json")[0]
    for image in json.loads(table.read_text())["images"]:
        name, boxes = Path(image["file"]).name, []
        for found in image["detections"]:
            left, top, width, height = found["bbox"]
            boxes.append((ANIMAL, found["conf"], [left + width / 2, top + height / 2, width, height]))
        yield _Entry(folder / "deer/data/deer_train" / name, "deer", name, boxes)


def _read_thumbnails(folder: Path, cifar10: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(find_files(cifar10, "train.npz")[0]) as saved:
        images, topics = list(saved["x"]), saved["classes"][saved["y"]].tolist()
    for path in find_files(folder / "cifar100", "train/*/*.png"):
        with Image.open(path) as image:
            images.append(np.asarray(image.convert("RGB")))
        topics.append(path.parent.name)
    kept = np.isin(topics, list(THUMBNAILS))
    return np.stack(images)[kept], np.array(topics)[kept]
