"""The files that a spec's `@input` lines name."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from specs import limits
from specs.checks import check_template
from specs.errors import SpecError
from specs.files import read_bytes
from specs.space import Value
from specs.spec import Input, Spec
from specs.template import Template, parse_template_file
from specs.text import decode


class InputFiles:
    """Checks that every case's files exist, and keeps the templates."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._templates: dict[Path, Template] = {}
        items = (*spec.inputs, *filter(None, [spec.stdin]))
        for item in items:
            for path in self._paths(item):
                if not os.path.isfile(path):  # Path.is_file raises for too long a name
                    raise SpecError(f"there is no file {path}", item.place)
                if item.is_template:
                    self._templates[path] = self._load(path)
        self.templates = list(self._templates.values())
        templates = [*self.templates, *spec.command, *spec.score]
        templates += [item.path for item in items]
        self.names_used = {field.name for template in templates for field in template.fields}

    def for_job(self, values: Mapping[str, Value]) -> dict[str, Path | bytes]:
        """By the name that the job opens: a shared file's path, or a filled-in template."""
        files: dict[str, Path | bytes] = {}
        for item in self._spec.inputs:
            path = self._spec.directory / item.path.fill(values)
            if item.is_template:
                files[item.name] = self._templates[path].fill(values).encode()
            else:
                files[item.name] = path
        return files

    def stdin(self, values: Mapping[str, Value]) -> bytes | None:
        """What the job reads from standard input, if the spec has a `@stdin`."""
        if not (item := self._spec.stdin):
            return None
        return self._templates[self._spec.directory / item.path.fill(values)].fill(values).encode()

    def _paths(self, item: Input) -> list[Path]:
        spec = self._spec
        if not spec.cases or not item.path.fields:
            return [spec.directory / item.path.fill({})]
        cases = np.arange(len(spec.cases))
        columns = {field.name: spec.cases.text(field.name, cases) for field in item.path.fields}
        rows = dict.fromkeys(zip(*columns.values(), strict=True))
        return [spec.directory / item.path.fill(dict(zip(columns, r, strict=True))) for r in rows]

    def _load(self, path: Path) -> Template:
        template = parse_template_file(decode(read_bytes(path, limits.TEMPLATE_BYTES)), str(path))
        check_template(self._spec, template)
        return template
