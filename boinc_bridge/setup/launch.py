"""Which word of a `@command` is the program, and how a host starts it.

A job brings only arguments. What runs is fixed by the app version, which is signed. So in
`python3 -u solve.py {x}`, the version holds solve.py and a script that starts it in just that way.
"""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from generator.programs.folders import find_program
from specs import InputError, Spec

_INTERPRETER = re.compile(
    r"(python|pypy|perl|ruby|node|julia|lua|php|tclsh|octave|java|Rscript|(ba|da|z|k)?sh)[\d.]*"
)
_STARTS_ANOTHER = re.compile(
    r"time|timeout|nice|taskset|stdbuf|xargs|mpirun|mpiexec|srun|docker|podman|apptainer|conda|uv"
)
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=")


@dataclass(frozen=True)
class Launch:
    program: str  # as the command writes it
    interpreter: tuple[str, ...] = ()  # with its options
    variables: tuple[str, ...] = ()  # that `env` sets
    under_env: bool = False

    @property
    def is_direct(self) -> bool:
        """Whether the program is the command's first word."""
        return not (self.interpreter or self.under_env)

    def default_path(self, spec: Spec) -> Path:
        if self.interpreter:
            return (spec.directory / self.program).absolute()
        return Path(find_program(spec, self.program, "@command"))

    def script(self, name: str, *, is_binary: bool) -> str:
        """Starts the file `name` beside it, given the command's words from the second on."""
        lines = [
            "#!/bin/sh",
            "here=${0%/*}",
            'export PATH="$here:$PATH"',
            'export LD_LIBRARY_PATH="$here${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"',
            'export DYLD_FALLBACK_LIBRARY_PATH="$here:/usr/local/lib:/usr/lib"',
        ]
        start = "" if is_binary else self._start
        lines += [*self._shifts, f'exec {start}"$here"/{shlex.quote(name)} "$@"']
        return "".join(f"{line}\n" for line in lines)

    def is_done_by(self, script: str | None) -> bool:
        """Whether a version with this script, or with none, takes the arguments as they come."""
        if script is None:
            return self.is_direct
        shifts = [line for line in script.splitlines() if line.startswith(("case ", "shift "))]
        return shifts == self._shifts and any(
            f'\nexec {start}"$here"/' in script for start in ("", self._start)
        )

    @property
    def _start(self) -> str:
        return "".join(f"{shlex.quote(word)} " for word in self.interpreter)

    @property
    def _shifts(self) -> list[str]:
        """Shell lines that use up the words ahead of the program's own. A variable is optional."""
        lines = [f'case $1 in {each}=*) export "$1"; shift ;; esac' for each in self.variables]
        fixed = len(self.interpreter) + self.under_env
        return [*lines, f"shift {fixed}"] if fixed else lines


def launch_of(spec: Spec) -> Launch:
    if not spec.command:
        return Launch("")
    words = list(spec.command)
    variables = []
    under_env = Path(words[0].text).name == "env"
    if under_env:
        words.pop(0)
        while words and (assignment := _ASSIGNMENT.match(words[0].text)):
            variables.append(assignment[1])
            words.pop(0)
        if not words or words[0].text.startswith("-"):
            raise _unfit("gives env an option, or no program")
    if words[0].fields:
        raise _unfit(f"lets each job choose the program, in {words[0].text}")
    name = Path(words[0].fill({})).name
    if _STARTS_ANOTHER.fullmatch(name):
        raise _unfit(f"starts the program through {name}")
    if not _INTERPRETER.fullmatch(name):
        return Launch(words[0].fill({}), (), tuple(variables), under_env)
    interpreter = [name]
    for word in words[1:]:
        if word.fields or word.text in ("-c", "-m"):  # code, or a module's name, comes next
            break
        if os.path.isfile(spec.directory / word.fill({})):
            return Launch(word.fill({}), tuple(interpreter), tuple(variables), under_env)
        interpreter.append(word.fill({}))
    raise _unfit(f"gives {name} no script file ahead of the parameters")


def _unfit(reason: str) -> InputError:
    return InputError(
        f"@command {reason}, but volunteers may run only signed code; put the command in a "
        "script beside the spec that starts with #!/bin/sh, and name that script in @command"
    )
