"""Runs the firmware's own source and the host against an energy trace. Every energy figure is modelled."""

from specinf_host.power.trace import Trace
from specinf_host.replay.deployment import Deployment
from specinf_host.replay.run import Summary, replay
from specinf_host.replay.scenes import Scenes

__all__ = ["Deployment", "Scenes", "Summary", "Trace", "replay"]
