"""The models that a listener knows: those that it was given, and the shipped ones."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from specinf_host.errors import UserError
from specinf_host.events import UNKNOWN
from specinf_host.fusion import FusionModel
from specinf_host.model import SHIPPED, Model, shipped_names


class Catalogue:
    """A given model is loaded at once, so that its faults show. A shipped one waits for a node."""

    def __init__(self, names: Sequence[str | Path]) -> None:
        self.given = [FusionModel(Model.load(name)) for name in names]
        self._loaded = {fusion.model.digest: fusion for fusion in self.given}
        if len(self._loaded) < len(self.given):
            raise UserError("two of the models are the same to a node, as after recalibrate: give just one")
        self._shipped = [Model.load(SHIPPED / name) for name in shipped_names()]

    @property
    def labels(self) -> list[str]:
        models = [*(fusion.model for fusion in self.given), *self._shipped]
        return [*(label for model in models for label in model.classes), UNKNOWN]

    def find(self, digest: bytes) -> FusionModel | None:
        """The model with that digest or, failing that, a later release of it."""
        if digest not in self._loaded:
            loaded = (fusion for fusion in self._loaded.values() if fusion.model.serves(digest))
            shipped = (FusionModel(model) for model in self._shipped if model.serves(digest))
            if not (fusion := next(chain(loaded, shipped), None)):
                return None
            self._loaded[digest] = fusion
        return self._loaded[digest]
