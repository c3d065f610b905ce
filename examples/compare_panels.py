"""Replay a day of sunlight with panels of three sizes, and count the host's rollbacks. Figures are modelled.

python examples/compare_panels.py
"""

from specinf_host import Event, Notice, Observer
from specinf_host.replay import Deployment, Scenes, Trace, replay
from specinf_host.replay.demo import SUNLIGHT


class Rollbacks(Observer):
    count = 0

    def event(self, event: Event | Notice, now: float) -> None:
        self.count += event.kind == "rollback"


trace, scenes = Trace.load(SUNLIGHT), Scenes.load()
for panel_cm2 in (0.005, 0.02, 0.1):
    rollbacks = Rollbacks()
    deployment = Deployment.at(trace, period_s=30, capacitor_f=0.0047, panel_cm2=panel_cm2)
    summary = replay(deployment, scenes, rollbacks)
    print(f"{panel_cm2} cm2: {summary.correct} of {summary.scenes} right, {rollbacks.count} rollbacks")
