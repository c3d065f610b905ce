"""One self-contained page about a replay, with its verdict first."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path

import numpy as np

from specinf_host.errors import UserError
from specinf_host.replay import wording
from specinf_host.replay.plots import Plots
from specinf_host.replay.verdict import SiteVerdict
from specinf_host.simulation.answers.run import AnswerRun
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.watching.run import Watch

TITLE = "<title>specinf replay of "  # by which a page is known to be a report
HEAD_BYTES = 512

_ACCOUNTS = {
    "boot": "Booting",
    "camera": "The camera",
    "compute": "Computing",
    "radio": "The radio",
    "sleep": "Sleeping",
    "converter": "Lost in the harvester",
    "cold_start": "Lost while charging from empty",
    "leakage": "Leaked from the capacitor",
    "series_resistance": "Lost in resistance",
    "spilled": "Unused, with the capacitor full",
    "stored": "Left in the capacitor",
}
_RIVALS = {
    AnswerRun: "price is specinf's gate. checkpoint always runs the whole network, greedy the best that "
    "it can pay for, and fixed the best constant choice. bound is the most that any gate could get right.",
    Watch: "The same board and visits, with other ways to decide when to look, each tuned in hindsight.",
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
{title}{name}</title>
<style>
{style}</style>
<p class="aside">{subject}</p>
<h1 class="{mood}">{headline}</h1>
{findings}
<h2>What to change</h2>
{advice}
<h2>What to buy</h2>
<dl>{parts}</dl>
<h2>Through the trace, with {replayed}</h2>
<ul class="key">{key}</ul>
{plots}
{rivals}
<h2>Where the {offered} went</h2>
<div class="ledger">{ledger}</div>
<h2>What was assumed</h2>
{setting}
<details><summary>The board's power profile</summary>{profile}</details>
</html>
"""


def check_report(path: Path) -> None:
    """Only an earlier report, or an empty file, may be replaced."""
    if not path.parent.is_dir():
        raise UserError(f"{path.parent} is no folder: give --report a file in one that exists")
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        if head and not (head.startswith(b"<!doctype html>") and TITLE.encode() in head):
            raise UserError(f"--report would overwrite {path}, which is not a report: give another name")


def write_report(
    path: Path,
    deployment: Deployment,
    run: AnswerRun | Watch,
    verdict: SiteVerdict,
    remarks: list[str],
    scores: list[list[str]],
) -> None:
    """`scores` has a row of headings, and then one for each policy."""
    profile, summary = deployment.profile, run.summary
    visits = _visits(run) if isinstance(run, Watch) else {}
    plots = Plots(deployment, run.history, visits)
    key = {
        "light": f"harvest, up to {wording.with_prefix(plots.top_w, 'W')}",
        "volts": f"capacitor, 0 to {profile.full_volts:g} V",
        "limit": f"switches off at {profile.off_volts:g} V",
        "off": "node off",
    }
    names = {"caught": "visit caught", "missed": "visit missed", "dark": "visit in the dark"}
    key |= {kind: names[kind] for kind, spans_s in visits.items() if len(spans_s)}
    figures = [
        [figure, str(getattr(profile, figure)).replace(".0,", ",").removesuffix(".0"), *source]
        for figure, source in profile.sources.items()
        if source[1]
    ]
    rivals = f"<h2>Beside its rivals</h2>{_paragraphs([_RIVALS[type(run)]])}{_table(scores)}"
    page = _PAGE.format(
        title=TITLE,
        name=escape(deployment.trace.name),
        style=Path(__file__).with_suffix(".css").read_text("utf-8"),
        subject=escape(
            f"{profile.title}, with {wording.parts(deployment)}, modelled on {deployment.trace.name}"
        ),
        replayed=escape(wording.parts(deployment)),
        mood="works" * verdict.works,
        headline=escape(verdict.headline),
        findings=_paragraphs(verdict.findings),
        advice=_paragraphs(verdict.advice),
        parts="".join(f"<dt>{name}<dd>{_marked(text[0].upper() + text[1:])}" for name, text in verdict.parts),
        key="".join(f"<li>{_swatch(kind)}{escape(text)}" for kind, text in key.items()),
        plots=plots.html(),
        rivals=rivals * (len(scores) > 2),
        offered=wording.with_prefix(summary.offered_j, "J"),
        ledger="\n".join(
            f"<span>{_ACCOUNTS[name]}</span><span>{wording.percent(share)}</span><div "
            f'style="width:{share:.1%}"></div>'
            for name, share in wording.ledger(summary)
        ),
        setting=_paragraphs(wording.setting(deployment, remarks)),
        profile=_table([["figure", "value", "basis", "source"], *figures]),
    )
    check_report(path)
    path.write_text(page, encoding="utf-8", errors="replace")


def _visits(watch: Watch) -> dict[str, np.ndarray]:
    visits_s, in_light, caught = watch.site.visits_s, watch.site.in_light, np.isfinite(watch.delays_s)
    return {"caught": visits_s[caught], "dark": visits_s[~in_light], "missed": visits_s[in_light & ~caught]}


def _swatch(kind: str) -> str:
    path = "M0 5H10" if kind in ("volts", "limit") else "M0 0H10V10H0z"
    return f'<svg viewBox="0 0 10 10" preserveAspectRatio="none"><path class="{kind}" d="{path}"/></svg>'


def _marked(text: str) -> str:
    return re.sub(r"`(.+?)`", r"<code>\1</code>", escape(text))


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n".join(f"<p>{_marked(text)}</p>" for text in texts)


def _table(rows: list[list[str]]) -> str:
    lines = (
        "<tr>" + "".join(f"<{'td' if index else 'th'}>{escape(cell)}" for cell in row)
        for index, row in enumerate(rows)
    )
    return '<div class="scroll"><table>\n' + "\n".join(lines) + "\n</table></div>"
