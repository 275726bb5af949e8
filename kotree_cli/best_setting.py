"""A recommended setting in words, for the terminal and the report."""

import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from kotree_cli import text

if TYPE_CHECKING:
    from generator import Best
    from generator.views.doubts import Doubts
    from specs import Spec

_Interval = tuple[float, float] | None


def document(best: "Best", spec: "Spec") -> dict[str, Any]:
    from generator.programs.job_files import command_at

    return asdict(best) | {"command": command_at(spec, best.params) or None}


def lines(best: "Best", spec: "Spec") -> list[str]:
    said = point_lines(best, spec, "Best settings")
    if best.observed_params and has_other_record(best, spec):
        where = text.settings(text.shown_setting(spec, best.observed_params))
        said.append(
            f"The best single result was {text.number(best.observed_goal)}, "
            f"{'on one case, ' * bool(spec.cases)}at {where}."
        )
    return said


def point_lines(best: "Best", spec: "Spec", title: str) -> list[str]:
    said = [f"{title}:", text.aligned(text.shown_setting(spec, best.params).items())]
    if command := command_line(best, spec):
        said += ["As a command:", f"  {command}"]
    if not spec.has_front:
        said.append(_goal_sentences(best, spec))
    if rows := metric_rows(best, spec):
        said += ["Each metric there:", text.aligned(rows)]
    return [*said, failure_sentence(best, spec)]


def ranking_text(ranked: "list[Best]", asked: int, spec: "Spec") -> str:
    rows = [
        [
            place,
            *_figure(best.goal, best.interval, is_confirmed=best.confirmed),
            best.count,
            f"{best.failure_rate:.0%}",
            *text.shown_setting(spec, best.params).values(),
        ]
        for place, best in enumerate(ranked, 1)
    ]
    header = "", spec.goal.text, "how sure", "runs", "failed", *spec.space.names
    said = ["The best settings, in order:", text.tabulated(header, rows)]
    if len(ranked) < asked:
        said.append("No other setting has been measured well enough to list.")
    sign = -1 if spec.maximize else 1
    if any(sign * other.goal < sign * ranked[0].goal for other in ranked[1:]):
        said.append(
            "A better figure further down rests on other cases or more failures, or may be luck."
        )
    return "\n".join(said)


def command_line(best: "Best", spec: "Spec") -> str:
    from generator.programs.job_files import command_at
    from specs.errors import printable

    return printable(shlex.join(command_at(spec, best.params)))


def over_cases(best: "Best", spec: "Spec") -> str:
    """The words that follow the goal's value."""
    if not spec.cases:
        return ""
    return " over the cases that it solves" if best.failed_cases else " over the cases"


def basis_sentence(best: "Best") -> str:
    """What a figure that is not exact rests on."""
    runs = text.counted(best.count, "run")
    if best.confirmed:
        on = f" on {text.counted(best.cases, 'case')}" if best.cases else ""
        return f"That is confirmed by {runs}{on}."
    if best.is_measured:
        return f"That is unconfirmed: it rests on {runs}, and noise is not ruled out yet."
    results = text.counted(best.count, "result")
    return f"That is unconfirmed: it is estimated from {results} nearby, and luck may flatter it."


def metric_rows(best: "Best", spec: "Spec") -> list[tuple[str, str, str]]:
    """Each metric's mean, and how sure it is. There are none if the goal has said it all."""
    if [*best.metrics.values()] == [best.goal] and len(spec.goal.references) == 1:
        return []
    is_confirmed = best.confirmed or (spec.has_front and any(best.goal_intervals))
    return [
        (name, *_figure(mean, best.metric_intervals.get(name), is_confirmed=is_confirmed))
        for name, mean in best.metrics.items()
    ]


def failure_sentence(best: "Best", spec: "Spec") -> str:
    if not best.is_measured:
        return f"About {best.failure_rate:.0%} of the jobs nearby fail."
    if not best.failure_rate:
        return "None of its runs failed."
    share = f"{100 * best.failure_rate:.2g}%" if best.failure_rate < 0.995 else "100%"
    counted = "count as the penalty" if spec.is_penalized else "are left out of these figures"
    never = f" It never solved {text.counted(best.failed_cases, 'case')}." * bool(best.failed_cases)
    return f"{share} of its runs failed, and {counted}.{never}"


def gain_sentence(best: "Best", spec: "Spec") -> str:
    """The gain over the default settings, or nothing until both have been measured."""
    if best.gain is None:
        return ""
    where = " on the same cases" if spec.cases else ""
    gain, sureness = _figure(best.gain, best.gain_interval, is_confirmed=True)
    sentence = f"Its gain over the default settings{where} is {gain} ({sureness})."
    if best.gain <= 0:
        return f"{sentence} The search has not beaten them."
    is_clear = best.gain_interval and best.gain_interval[0] > 0
    return sentence if is_clear else f"{sentence} That may be luck."


def doubt_sentences(doubts: "Doubts") -> list[str]:
    said = []
    if held := doubts.held:
        better = (
            f"{doubts.held_better:,} would be better" if doubts.held_better else "none is better"
        )
        verb = "is" if held == 1 else "are"
        said.append(f"{text.counted(held, 'result')} {verb} held for checking, and {better}.")
    if (host := doubts.unconfirmed_host) is not None:
        said.append(
            f"This answer rests on host {host} alone, which has never agreed with another user's. "
            "To run it again: kotree try SPEC --best"
        )
    forget = "".join(f" kotree forget --version {old};" for old in doubts.old_versions)[:-1]
    if found := doubts.disagreement:
        said.append(
            f"The app's versions disagree. At one setting, {found.metric} is "
            f"{text.number(found.old_mean)} under {found.old_version} and "
            f"{text.number(found.new_mean)} under {found.new_version}, and the study mixes both. "
            f"To retire the older: kotree forget --version {found.old_version}"
        )
    elif doubts.old_versions:
        said.append(
            f"This answer rests on results of version {' and '.join(doubts.old_versions)}, and "
            f"the app is now at {doubts.newest_version}. If they no longer hold:{forget}"
        )
    return said


def has_other_record(best: "Best", spec: "Spec") -> bool:
    """Whether the best single result is something else than the goal that was just given."""
    is_same = best.params == best.observed_params and best.goal == best.observed_goal
    return not is_same and (bool(spec.cases) or not best.is_exact)


def _goal_sentences(best: "Best", spec: "Spec") -> str:
    value, sureness = _figure(best.goal, best.interval, is_confirmed=True)
    where = f"there{over_cases(best, spec)}"
    if best.is_exact:
        return f"{spec.goal.text} is {value} {where}, and no noise has shown."
    interval = f" ({sureness})" if best.interval and best.interval[0] < best.interval[1] else ""
    return f"{spec.goal.text} is about {value} {where}{interval}. {basis_sentence(best)}"


def _figure(value: float, interval: _Interval, *, is_confirmed: bool) -> tuple[str, str]:
    """The value with as many digits as its interval needs, and how sure it is."""
    if not is_confirmed:
        return text.number(value), "unconfirmed"
    if not interval:
        return text.number(value), "no interval yet"
    if interval[0] == interval[1]:
        return text.exactly(value), "exact"
    digits = text.digits_for(value, interval, least=6)
    return f"{value:.{digits}g}", f"95%: {interval[0]:.{digits}g} to {interval[1]:.{digits}g}"
