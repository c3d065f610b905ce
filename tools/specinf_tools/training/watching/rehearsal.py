"""Drawn people, animals and vehicles in a site's own scenes, so that a model does not forget them.

A record may hold only things to ignore. Learnt alone, they would teach the model to ignore everything.
"""

from collections.abc import Container, Sequence
from random import Random

import numpy as np
from PIL import Image

from specinf_host.model.frontend import camera_image
from specinf_tools.training.recipes.visitors import figures
from specinf_tools.training.watching.windows import Examples, Region, as_view

FIGURES = {"person": figures.person, "animal": figures.quadruped, "vehicle": figures.car}
EACH, EACH_UNSEEN = 150, 25
CANVAS = 128  # drawn at this size and shrunk, which smooths the edges
SIDES = (24, 96)  # in the view


def drawn_subjects(classes: Sequence[str], views: Sequence[np.ndarray], seen: Container[int]) -> Examples:
    """Subjects for those of `classes` that can be drawn. Labels that the site has not `seen` are rarer."""
    random, found = Random(0), Examples()
    for label in range(len(classes)):
        count = EACH if label in seen else EACH_UNSEEN
        for _ in range(count if views and classes[label] in FIGURES else 0):
            view, side = random.choice(views), random.randint(*SIDES)
            parts, elevation = FIGURES[classes[label]](random), 1.4 * random.random() ** 2
            figure, _ = figures.draw_figure(random, parts, elevation, CANVAS, 0.9, (0, 0))
            figure = figure.resize((side, side), Image.Resampling.BOX)
            scene = Image.fromarray(camera_image(view.tobytes(), (view.shape[0], view.shape[1], 3)))
            left, top = random.randint(0, scene.width - side), random.randint(0, scene.height - side)
            scene.paste(figure, (left, top), figure)
            found.subjects.append(Region(as_view(np.asarray(scene)), (left, top, side, side), label))
    return found
