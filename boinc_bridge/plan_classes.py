"""What the scheduler makes of an app version's plan class."""

import re

from boinc_bridge.project import Project
from specs import limits
from specs.files import read_text

# What a stock scheduler knows, unless the project has a plan_class_spec.xml.
_BUILT_IN = re.compile(r"mt|nci|sse3|(opencl|ati).*|.*(cuda|vbox|wsl|opencl_cpu_intel).*")
_BUILT_IN_THREADED = re.compile(r"mt|.*opencl_cpu_intel.*|.*vbox.*mt.*")


def is_known(project: Project, plan_class: str) -> bool:
    """Whether a stock scheduler would ever send a version of this class."""
    classes = declared(project)
    return bool(_BUILT_IN.fullmatch(plan_class)) if classes is None else plan_class in classes


def appended(project: Project, plan_class: str) -> list[str]:
    """The options that a client puts after a job's own arguments."""
    classes = declared(project)
    if classes is None:
        return ["--nthreads"] if _BUILT_IN_THREADED.fullmatch(plan_class) else []
    text = classes.get(plan_class, "")
    options = []
    if re.search(r"<mem_usage_per_cpu_mb>\s*[0.]*[1-9]", text):
        options.append("--memory_size_mb")
    if re.search(r"<nthreads_cmdline(/>|>\s*[1-9])", text):
        options.append("--nthreads")
    return options


def declared(project: Project) -> dict[str, str] | None:
    """Each class's text in plan_class_spec.xml by its name, or None if there is no such file.

    It uses no XML parser, since BOINC's own sample file is not well-formed.
    """
    path = project.directory / "plan_class_spec.xml"
    if not path.exists():
        return None
    text = re.sub(r"(?s)<!--.*?-->", "", read_text(path, limits.XML_BYTES))
    classes = re.findall(r"(?s)<plan_class>(.*?)</plan_class>", text)
    names = [re.search(r"<name>\s*([^<\s]*)", each) for each in classes]
    return {name[1]: each for name, each in zip(names, classes, strict=True) if name}
