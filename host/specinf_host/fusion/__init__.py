"""Speculative fusion: answer at once, ask for layers while they are worth their bytes, then commit."""

from specinf_host.fusion.engine import Engine, Output
from specinf_host.fusion.model import FusionModel
from specinf_host.fusion.settings import Settings

__all__ = ["Engine", "FusionModel", "Output", "Settings"]
