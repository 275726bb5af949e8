"""A study's report."""

from datetime import UTC, datetime

from generator import insight
from generator.insight import Digest, Standing, Use
from generator.store.stored import StoredStudy
from kotree_cli import render
from kotree_cli.pages import Block, Facts, Notice, Page, Text
from kotree_cli.reports.axes import goal_title
from kotree_cli.reports.best import best_section
from kotree_cli.reports.cpu import cpu_section
from kotree_cli.reports.daemon import activity, daemon_section
from kotree_cli.reports.forecasts import forecast_blocks
from kotree_cli.reports.parameters import parameters_section
from kotree_cli.reports.quantities import cpu_time, number
from specs import Spec


def study_page(stored: StoredStudy, standing: Standing) -> Page:
    spec, digest = stored.spec, standing.digest(stored)
    sample = insight.read_sample(stored, digest.progress.outcomes)
    effects, readings = insight.fit_effects(sample), insight.read_readings(stored)
    lengths = insight.read_recent_lengths(stored)
    hosts, forecasts = insight.read_ruled_hosts(stored), forecast_blocks(sample, readings)
    sections = [
        best_section(spec, digest, sample, effects),
        parameters_section(sample, effects, digest.best),
        cpu_section(spec, digest.progress, standing.latest, sample, lengths),
        daemon_section(spec, standing, digest, readings, hosts, forecasts),
    ]
    top: list[Block] = [Notice(f"It needs a person: {problem}.") for problem in standing.problems]
    top.append(_headlines(spec, standing, digest))
    if standing.held:
        waiting = render.counted(standing.held, "result")
        top.append(Text(f"This page leaves out {waiting} that another user must first check."))
    return Page(stored.name, _subtitle(stored, standing, digest), sections, top)


def aim(spec: Spec) -> str:
    verb = "Map" if spec.cover else "Maximise" if spec.maximize else "Minimise"
    return f"{verb} {spec.goal.text}"


def _subtitle(stored: StoredStudy, standing: Standing, digest: Digest) -> str:
    spec = stored.spec
    cases = f" and {render.counted(len(spec.cases), 'case')}" if spec.cases else ""
    text = (
        f"{aim(spec)} over {render.counted(len(spec.space), 'parameter')}{cases}, with the policy "
        f"{stored.policy}. As of {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    )
    if (newer := standing.outcomes - digest.progress.outcomes) > 0:
        text += f", without the latest {render.counted(newer, 'outcome')}"
    return f"{text}."


def _headlines(spec: Spec, standing: Standing, digest: Digest) -> Facts:
    progress, best = digest.progress, digest.best
    failures = progress.results - progress.counts[Use.USEFUL]
    facts = [
        ("Results", f"{progress.results:,}", f"{failures:,} of them failed"),
        ("CPU time", cpu_time(sum(progress.cpu_seconds)), "as reported"),
        ("Status", activity(standing), f"{render.counted(digest.open_jobs, 'job')} open"),
    ]
    if not spec.cover:
        value = number(best.goal) if best else "none yet"
        facts.insert(0, ("Best goal", value, goal_title(spec)))
    return Facts(facts)
