"""The templates of an app that setup makes. One that will do is kept, with any edits."""

from collections.abc import Iterator
from pathlib import Path

from boinc_bridge import runner
from boinc_bridge.project import Project, read_xml
from boinc_bridge.setup.builds import STDOUT
from boinc_bridge.version_folders import PASSTHROUGH
from generator.programs.results import RESULT_SOURCES
from generator.programs.scoring import SCORE
from specs import Spec

_MOST_BYTES = 256_000_000  # of an output, before it is gzipped


def template_paths(project: Project, app: str) -> list[Path]:
    return [project.template_path(app, "in"), project.template_path(app, "out")]


def new_templates(
    project: Project, app: str, outputs: list[str], *, passes_through: bool
) -> Iterator[tuple[Path, bytes]]:
    inputs_path, outputs_path = template_paths(project, app)
    line = " ".join(_texts(inputs_path, "command_line"))
    if not inputs_path.exists() or (PASSTHROUGH in line) != passes_through:
        line = f"        <command_line>{PASSTHROUGH}</command_line>\n" * passes_through
        text = f"<input_template>\n    <workunit>\n{line}    </workunit>\n</input_template>\n"
        yield inputs_path, text.encode()
    present = _texts(outputs_path, "open_name")
    if (runner.OUTPUT in present) != (runner.OUTPUT in outputs):
        present = []
    if not set(outputs) <= set(present):
        # Another spec of this app may need those that are there.
        yield outputs_path, _output_template(list(dict.fromkeys([*present, *outputs])))


def plain_outputs(spec: Spec) -> list[str]:
    """The files that hosts must return without the runner. Standard error comes back anyway."""
    names = [STDOUT]
    for metric in spec.reported_metrics:
        if not metric.marker:
            names += RESULT_SOURCES
        elif not (spec.score and metric.marker.source == SCORE):
            names.append(metric.marker.source)
    # A name that both commands have is a file that one writes for the other.
    arguments = {word.text.rpartition("=")[2] for word in spec.command[1:] if not word.fields}
    names += [w.text for w in spec.score[1:] if w.text in arguments and w.text[:1].isalpha()]
    not_outputs = {"stderr", *(item.name for item in spec.inputs)}
    return [name for name in dict.fromkeys(names) if name not in not_outputs]


def _texts(path: Path, tag: str) -> list[str]:
    if not path.exists():
        return []
    return [(element.text or "").strip() for element in read_xml(path).iter(tag)]


def _output_template(names: list[str]) -> bytes:
    infos, references = "", ""
    for number, name in enumerate(names):
        is_ours = name == runner.OUTPUT
        packing = "        <gzip_when_done/>\n" if is_ours else ""
        optional = "" if is_ours else "            <optional/>\n"
        infos += (
            f"    <file_info>\n        <name><OUTFILE_{number}/></name>\n"
            f"        <generated_locally/>\n        <upload_when_present/>\n{packing}"
            f"        <max_nbytes>{_MOST_BYTES}</max_nbytes>\n"
            "        <url><UPLOAD_URL/></url>\n    </file_info>\n"
        )
        references += (
            f"        <file_ref>\n            <file_name><OUTFILE_{number}/></file_name>\n"
            f"            <open_name>{name}</open_name>\n            <copy_file/>\n"
            f"{optional}        </file_ref>\n"
        )
    text = (
        f"<output_template>\n{infos}    <result>\n{references}    </result>\n</output_template>\n"
    )
    return text.encode()
