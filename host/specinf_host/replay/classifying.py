"""Replays and sizing of a node that classifies scenes, in words."""

from typing import Any

from specinf_host.inputs.timestamps import DAY_S
from specinf_host.replay import wording
from specinf_host.replay.verdict import SiteVerdict, life, print_parts, shopping_list
from specinf_host.simulation.answers import sizing
from specinf_host.simulation.answers.compare import POLICIES, AnswerComparison
from specinf_host.simulation.answers.run import AnswerRun
from specinf_host.simulation.answers.sizing import Trial
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.scenes import Scenes

WORKS = 0.9  # of the scenes


class AnswerStudy:
    """A deployment that is shown some scenes, under each policy."""

    watches = False
    policies = POLICIES

    def __init__(self, deployment: Deployment, scenes: Scenes) -> None:
        self.deployment, self.scenes = deployment, scenes
        self.model = scenes.model
        self.remarks = [f"A new scene comes every {deployment.period_s:g} s.", *scenes.remarks]
        comparison = AnswerComparison(deployment, scenes)
        self.run, self.summary = comparison.run, comparison.summary

    def with_suited_parts(self, keep_capacitor: bool = False) -> "AnswerStudy":
        if keep_capacitor:
            return self
        return AnswerStudy(sizing.with_suited_capacitor(self.deployment, self.scenes), self.scenes)

    def score_rows(self, summaries: list[Any]) -> list[list[str]]:
        rows = [["policy", "scenes", "answered", "correct", "correct a day", "brown-outs"]]
        for summary in summaries:
            counts = summary.correct, round(summary.correct * DAY_S / summary.duration_s)
            correct = [f"{count:,}" if self.scenes.labelled else "no labels" for count in counts]
            rows.append(
                [
                    summary.policy,
                    f"{summary.scenes:,}",
                    f"{summary.answered:,}",
                    *correct,
                    f"{summary.brownouts:,}",
                ]
            )
        return rows

    def verdict(self, run: AnswerRun) -> SiteVerdict:
        summary = run.summary
        share = summary.answered / summary.scenes
        findings = [life(self.deployment, run.history)]
        if summary.answered and self.scenes.labelled:
            findings.append(
                f"{wording.percent(summary.correct / summary.answered)} of "
                "its answers are right. Energy sets the "
                "level, exit and layers of each, and none is `unknown`, so "
                "`classify` on steady power scores otherwise."
            )
        advice = (
            "Nothing needs changing."
            if share >= WORKS
            else "`specinf-host size` finds parts that answer more, if any can."
        )
        headline = (
            f"This node answers {summary.answered:,} of {wording.counted(summary.scenes, 'scene')} "
            f"({wording.percent(share)})."
        )
        return SiteVerdict(
            headline, share >= WORKS, findings, [advice], shopping_list(self.deployment, self.model)
        )

    def counts(self, answered: int, correct: int) -> str:
        named = [
            f"{count:,} {name}" for count, name in ((answered, "answered"), (correct, "correct")) if count
        ]
        return f"{' and '.join(named) or 'none'} of {self.deployment.scenes:,} scenes"

    def unmet(self, fits: list[Trial], most_answered: int) -> str:
        if not fits:
            return (
                "No parts meet the goal. Starting empty, a node could "
                f"answer {most_answered:,} scenes at most. "
                "Lower the goal, or give a longer --period."
            )
        deployment, summary = max(fits, key=lambda fit: (fit[1].correct, fit[1].answered))
        best = self.counts(summary.answered, summary.correct)
        return f"No parts meet the goal. The best tried, {wording.parts(deployment)}, gave {best}."

    def print_fits(self, fits: list[Trial], best: Deployment) -> None:
        sizes = [["capacitor", "panel"]]
        for deployment, _ in fits:
            panel = f"{deployment.panel_cm2:g} cm²" if deployment.trace.is_light else "none"
            sizes.append([wording.with_prefix(deployment.capacitor_f, "F"), panel])
        rows = self.score_rows([summary for _, summary in fits])
        wording.console().print(
            f"\nThe smallest that meet the goal: {wording.parts(best)}.", style="bold green"
        )
        wording.print_table([size + row[2:] for size, row in zip(sizes, rows, strict=True)])
        print_parts(shopping_list(best, self.model))
