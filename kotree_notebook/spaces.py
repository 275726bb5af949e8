"""A spec from whatever a notebook gives for one, with the objects that its choices stand for."""

import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from specs import InputError, Spec, load_spec, parse_spec

SpecLike = Spec | str | os.PathLike[str] | Mapping[str, Any]
Choices = dict[str, dict[str, Any]]  # for a parameter, the object behind each word


def as_spec(given: SpecLike, *, maximize: bool = False) -> tuple[Spec, Choices]:
    if isinstance(given, Mapping):
        return _of_ranges(given, maximize)
    if maximize:
        raise InputError("maximize goes with a dict of ranges; in a spec, write @goal maximize")
    if isinstance(given, str) and "@parameter" in given:
        return parse_spec(given), {}
    return given if isinstance(given, Spec) else load_spec(os.fspath(given)), {}


def own_values(spec: Spec, choices: Choices, setting: Mapping[str, Any]) -> dict[str, Any]:
    """As `Space.own_values`, with the very objects that the user listed."""
    listed = (name for name, objects in choices.items() if setting.get(name) in objects)
    return spec.space.own_values(setting) | {name: choices[name][setting[name]] for name in listed}


def _of_ranges(ranges: Mapping[str, Any], maximize: bool) -> tuple[Spec, Choices]:
    lines, choices = [], {}
    for name, domain in ranges.items():
        if not str(name).isidentifier():
            raise InputError(f"{name!r} cannot be the name of a function's argument")
        if isinstance(domain, list):
            words = [*map(_word, domain)]
            choices[name] = dict(zip(words, domain, strict=True))
            domain = f"choice [{' '.join(map(_quoted, words))}]"
        text = domain if isinstance(domain, str) else _range(name, domain)
        lines.append(f"@parameter {name} {text}")
    lines += "@metric value", f"@goal {'maximize' if maximize else 'minimize'} value"
    return parse_spec("\n".join(lines) + "\n"), choices


def _range(name: str, given: Any) -> str:
    match given:
        case tuple([Real() as low, Real() as high, *rest]) if rest in ([], ["log"]):
            is_whole = isinstance(low, Integral) and isinstance(high, Integral)
            return f"{'integer' if is_whole else 'real'} [{low} {high}] {' '.join(rest)}"
    raise InputError(
        f"{name} needs (low, high), (low, high, 'log') or a list of choices, not {given!r}"
    )


def _word(choice: Any) -> str:
    """A choice's word in the spec. It is the same in every process, so the study can reopen."""
    word = getattr(choice, "__name__", None) or " ".join(str(choice).split())
    return word.partition(" at 0x")[0] or "''"


def _quoted(word: str) -> str:
    return '"' + word.replace('"', '"\'"\'"') + '"'
