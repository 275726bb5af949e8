"""The project's own job templates, and the one that we derive from them for each job."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from lxml import etree

from boinc_bridge import runner
from boinc_bridge.project import Project, is_on, read_xml
from generator.programs.job_files import JOB_FILE
from specs import InputError, Spec
from specs.files import read_bytes, replacing
from specs.spec import Input

STDIN = "stdin"  # the input that holds a job's `@stdin`
_RETRY_LIMITS = ("max_error_results", "max_success_results", "max_total_results")
_SETTINGS_MARK, _FILES_MARK = "kotree_settings", "kotree_files"
# Clients keep a sticky file this long after a job last named it, and list it in every request.
_STICKY_SECONDS, _MOST_STICKY_CASES = 7 * 86400, 100
_STICKY = f"<sticky/><sticky_lifetime>{_STICKY_SECONDS}</sticky_lifetime>"
_FILE_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_./+-]{0,199}")


class InputSlot(NamedTuple):
    """A file that each job names on its create_work line."""

    open_name: str
    is_job_file: bool
    gzip: bool


def is_sticky(spec: Spec, item: Input) -> bool:
    """Whether hosts should keep this shared input, since later jobs are likely to need it."""
    return not item.path.fields or len(spec.cases or ()) <= _MOST_STICKY_CASES


class InputTemplate:
    """The project's template with our files and our values in it. All else in it is kept.

    Under the runner, the spec's inputs are not in it: `render` adds those that a unit needs.
    """

    def __init__(
        self, project: Project, spec: Spec, names_used: set[str], *, has_runner: bool
    ) -> None:
        self.path = project.template_path(spec.application, "in")
        root = read_xml(self.path) if self.path.exists() else etree.fromstring("<_><workunit/></_>")
        work_unit = root.find(".//workunit")
        if work_unit is None:
            raise InputError(f"{self.path} has no <workunit>")
        self._work_unit = work_unit
        self._infos = list(root.iter("file_info"))
        self._references = list(work_unit.iter("file_ref"))
        if len(self._infos) != len(self._references):
            raise InputError(
                f"{self.path} has {len(self._infos)} <file_info> but {len(self._references)} "
                "<file_ref>"
            )
        self.own = {child.tag: (child.text or "").strip() for child in work_unit}
        self.is_buda = "buda_app_name" in self.own  # for BOINC's universal Docker app
        for name in (*_RETRY_LIMITS, "min_quorum"):
            if not self.own.get(name, "1").isdecimal():
                raise InputError(f"<{name}> in {self.path} is not a whole number")
        if has_runner:
            self.slots = self._fit_files(replace(spec, inputs=(), stdin=None), runner.INPUT)
        else:
            # Without the job file, nothing else might tell the program its parameters.
            is_told = names_used & {*spec.space.names, *spec.lets}
            self.slots = self._fit_files(spec, None if is_told else JOB_FILE)
        # create_work takes a command line from the template or from us, but not from both.
        self.command_line = self.own.get("command_line", "")
        etree.strip_elements(work_unit, "command_line")
        self._parts: dict[tuple[str, ...], list[str]] = {}

    def retry_limits(self, quorum: int) -> dict[str, int]:
        """A unit's limits on its copies, unless the template has its own.

        create_work's defaults allow no retry. Ours allow three attempts, and some time-outs.
        """
        errors = int(self.own.get("max_error_results", 2))
        successes = max(int(self.own.get("max_success_results", quorum + 3)), quorum)
        total = max(int(self.own.get("max_total_results", quorum + 6)), errors, successes)
        return dict(zip(_RETRY_LIMITS, (max(errors, 1), successes, total), strict=True))

    def render(self, settings: Mapping[str, object], shared: Mapping[str, bool]) -> str:
        """One unit's template. `shared` has further inputs' open names, and if each is sticky."""
        names = tuple(settings)
        if names not in self._parts:
            marks = f"<(?:{_FILES_MARK}|{_SETTINGS_MARK})/>"
            self._parts[names] = re.split(marks, self._without(names))
        head, middle, tail = self._parts[names]
        infos = (f"<file_info><no_delete/>{_STICKY * s}</file_info>\n" for s in shared.values())
        lines = [f"<file_ref><open_name>{n}</open_name><copy_file/></file_ref>" for n in shared]
        lines += (f"<{name}>{value}</{name}>" for name, value in settings.items())
        return "".join([head, *infos, middle, "\n".join(lines), tail])

    def _without(self, names: tuple[str, ...]) -> str:
        kept = [child for child in self._work_unit if child.tag not in names]
        infos = "".join(map(_serialised, self._infos))
        children = "".join(map(_serialised, kept))
        return (
            f"<input_template>\n{infos}<{_FILES_MARK}/><workunit>\n{children}<{_SETTINGS_MARK}/>\n"
            "</workunit>\n</input_template>\n"
        )

    def _fit_files(self, spec: Spec, job_file: str | None) -> list[InputSlot]:
        """Matches `@input` files by the name that the job opens. One spare takes the job file."""
        inputs = {item.name: item for item in spec.inputs}
        if spec.stdin:
            if STDIN in inputs:
                raise InputError(f"@stdin is sent as the file {STDIN}, so rename that @input")
            inputs[STDIN] = spec.stdin
        in_template = [(r.findtext("open_name") or "").strip() for r in self._references]
        spare = [
            name
            for name, info in zip(in_template, self._infos, strict=True)
            if name not in inputs and info.find("physical_name") is None
        ]
        if len(spare) > 1:
            raise InputError(
                f"{self.path} has the inputs {', '.join(spare)}, which the spec lacks; "
                f"add a line such as: @input {spare[-1]} file PATH"
            )
        added = [name for name in inputs if name not in in_template]
        if job_file and not spare and job_file not in inputs:
            added.append(job_file)
        for name in added:
            self._add_file(name)
        slots = []
        for name, info in zip([*in_template, *added], self._infos, strict=True):
            if name in inputs:
                etree.strip_elements(info, "physical_name")
            if info.find("physical_name") is not None:
                continue
            if info.find("url") is not None:
                raise InputError(
                    f"{self.path} takes {name} from another server; use an @input file"
                )
            item = inputs.get(name)
            etree.strip_elements(info, "no_delete")
            if not item or item.is_template:
                etree.strip_elements(info, "sticky", "sticky_lifetime")
            else:
                etree.SubElement(info, "no_delete")
                if is_sticky(spec, item) and info.find("sticky") is None:
                    info.extend(etree.fromstring(f"<_>{_STICKY}</_>"))
            slots.append(InputSlot(name, name not in inputs, is_on(info.find("gzip"))))
        return slots

    def _add_file(self, name: str) -> None:
        if not _FILE_NAME.fullmatch(name):
            raise InputError(
                f"BOINC cannot take the input name '{name}'; use letters, digits and ._-"
            )
        reference = etree.SubElement(self._work_unit, "file_ref")
        etree.SubElement(reference, "open_name").text = name
        # Without this the program finds a link that only BOINC's library can follow.
        etree.SubElement(reference, "copy_file")
        self._infos.append(etree.Element("file_info"))


def _serialised(element: etree._Element) -> str:
    # BOINC's parser does not take <file_info/> for an opening and a closing tag.
    if element.tag == "file_info" and not len(element):
        return "<file_info>\n</file_info>\n"
    return etree.tostring(element, encoding="unicode", pretty_print=True, with_tail=False)


class OutputTemplate:
    """The app's output template, and our own copy of it.

    Work units name the copy, since the transitioner stops if an open unit's template is removed.
    """

    def __init__(self, project: Project, app: str, stem: str = "kotree") -> None:
        self._project = project
        self.path = project.template_path(app, "out")
        if not self.path.exists():
            raise InputError(f"there is no output template {self.path}")
        root = read_xml(self.path)
        if root.find(".//result") is None:
            raise InputError(f"{self.path} has no <result>")
        self.open_names = [(r.findtext("open_name") or "").strip() for r in root.iter("file_ref")]
        self.has_runner = runner.OUTPUT in self.open_names
        files = list(zip(self.open_names, root.iter("file_info"), strict=False))
        self.packed_names = {name for name, info in files if is_on(info.find("gzip_when_done"))}
        self._limits = {name: (info.findtext("max_nbytes") or "") for name, info in files}
        self._content = read_bytes(self.path)
        if root.find(".//result/report_immediately") is None:
            # Otherwise a client sits on a finished job for up to an hour.
            self._content = self._content.replace(b"</result>", b"<report_immediately/>\n</result>")
        # BOINC has room for 63 characters.
        self.copy_name = f"templates/{stem}_{hashlib.sha256(self._content).hexdigest()[:16]}_out"

    def max_bytes(self, open_name: str) -> int:
        try:
            return int(float(self._limits.get(open_name, "")))
        except (ValueError, OverflowError):
            raise InputError(f"{self.path} gives {open_name} no <max_nbytes>") from None

    def ensure_copy(self) -> None:
        copy = self._project.directory / self.copy_name
        if not copy.exists():
            with replacing(copy, 0o664, durable=True) as file:
                file.write(self._content)
