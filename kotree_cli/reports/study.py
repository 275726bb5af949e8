"""A study's report."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from generator.store.reader import StudyReader
from generator.store.summaries import StudySummary, Use
from generator.store.ticks import read_ticks
from generator.views.effects import fit_effects
from generator.views.lengths import read_recent_lengths
from generator.views.sample import Sample, read_sample
from generator.views.status import StudyState, read_ruled_hosts
from kotree_cli import text
from kotree_cli.pages import Block, Facts, Notice, Page, Section, Text
from kotree_cli.reports.axes import goal_title
from kotree_cli.reports.best import best_section
from kotree_cli.reports.cpu import cpu_section
from kotree_cli.reports.daemon import daemon_section
from kotree_cli.reports.fidelity import fidelity_section
from kotree_cli.reports.forecasts import forecast_blocks
from kotree_cli.reports.front import front_section
from kotree_cli.reports.parameters import parameters_section
from kotree_cli.reports.quantities import cpu_time
from kotree_cli.reports.standing import activity, best_goal, last_result, warnings
from specs import Spec


def study_page(stored: StudyReader, state: StudyState, summary: StudySummary) -> Page:
    spec = stored.spec
    sample = read_sample(stored, summary.progress.outcomes)
    ticks, lengths = read_ticks(stored), read_recent_lengths(stored)
    hosts, forecasts = read_ruled_hosts(stored), forecast_blocks(sample, ticks)
    sections = [
        *_answer_sections(spec, summary, sample),
        cpu_section(spec, summary.progress, state.latest, sample, lengths),
        daemon_section(spec, state, ticks, hosts, forecasts),
    ]
    top: list[Block] = [Notice(warning) for warning in warnings(state)]
    top.append(_headlines(spec, state, summary))
    if state.held:
        waiting = text.counted(state.held, "result")
        top.append(Text(f"This page leaves out {waiting} that another user must first check."))
    return Page(stored.name, _subtitle(stored, state, summary), sections, top)


def aim(spec: Spec) -> str:
    verbs = ("map" if spec.cover else "maximise" if g.maximize else "minimise" for g in spec.goals)
    said = " and ".join(map("{} {.text}".format, verbs, spec.goal_formulas))
    return said[0].upper() + said[1:]


def _answer_sections(spec: Spec, summary: StudySummary, sample: Sample) -> Iterator[Section]:
    samples = [sample.by_goal(index) for index in range(len(spec.goals))]
    effects = [fit_effects(each) for each in samples]
    if spec.has_front:
        yield front_section(spec, summary, sample)
    else:
        yield best_section(spec, summary, sample, effects[0])
    if summary.levels:
        yield fidelity_section(spec, summary.levels)
    yield from map(partial(parameters_section, best=summary.best), samples, effects)


def _subtitle(stored: StudyReader, state: StudyState, summary: StudySummary) -> str:
    spec = stored.spec
    cases = f" and {text.counted(len(spec.cases), 'case')}" if spec.cases else ""
    sentence = (
        f"{aim(spec)} over {text.counted(len(spec.space), 'parameter')}{cases}, with the policy "
        f"{stored.policy}. As of {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    )
    if (newer := state.outcomes - summary.progress.outcomes) > 0:
        sentence += f", without the latest {text.counted(newer, 'outcome')}"
    return f"{sentence}."


def _headlines(spec: Spec, state: StudyState, summary: StudySummary) -> Facts:
    progress, best = summary.progress, summary.best
    failures = progress.results - progress.counts[Use.USEFUL]
    open_jobs, when = f"{text.counted(state.open_jobs, 'job')} open", last_result(state)
    facts = [
        ("Results", f"{progress.results:,}", f"{failures:,} of them failed"),
        ("CPU time", cpu_time(sum(progress.cpu_seconds)), "as reported"),
        ("Status", activity(state), open_jobs + f"; last result {when}" * bool(when)),
    ]
    if spec.has_front:
        facts.insert(0, ("Front", f"{len(summary.front):,}", "settings that no other beats"))
    elif not spec.cover:
        value, sureness = best_goal(best)
        facts.insert(0, ("Best goal", value, "; ".join(filter(None, [goal_title(spec), sureness]))))
    return Facts(facts)
