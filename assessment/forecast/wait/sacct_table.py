"""What `sacct -P` prints, as a table of the fields that a log needs."""

import re

import numpy as np

from specs import InputError, Table
from specs.tables import fold, parse_table
from specs.tables.table import passed_over

_FORMAT = "JobID,User,Account,QOS,Partition,Submit,Eligible,Start,End,State,ReqCPUS,AllocCPUS"
COMMAND = f"sacct -aXDP -S DATE -o {_FORMAT},ReqNodes,ReqMem,Timelimit"
IDS, CORES = ("JobID", "JobIDRaw"), ("ReqCPUS", "NCPUS", "AllocCPUS")
_OTHERS = "Cluster,ReqNodes,NNodes,ReqMem,ReqTRES,Timelimit,TimelimitRaw,UID,Group,GID"
_FIELDS = {fold(name) for name in (*IDS, *CORES, *_FORMAT.split(","), *_OTHERS.split(","))}
# sacct quotes nothing, and these may hold bars.
_FREE_TEXT = re.compile(r"jobname|constraints|submitline|workdir|extra|\w*comment")
_HEADER = re.compile(r'^(?![ "]*[;#]).*?(?:\bjob_?id(?:raw)?\b|\|submit\b).*', re.I | re.M)
_NO_HEADER = re.compile(r"\s*[0-9][^\n]*\|[^\n]*\|")
_SAMPLE = 4000  # characters


def is_sacct(text: str) -> bool:
    """A table in the Standard Workload Format may also name its fields, but has no State or End."""
    header = _HEADER.search(text[:_SAMPLE])
    names = set(re.findall("[a-z]+", header[0].lower())) if header else set()
    return bool(names & {"state", "end", "start"} or _NO_HEADER.match(text[:_SAMPLE]))


def read_fields(text: str, source: str) -> Table:
    """Raises `InputError` if a field that every job needs is absent."""
    header = _HEADER.search(text[:_SAMPLE])
    if not header:
        raise InputError(f"{source} has no header; if it is from sacct, leave out --noheader")
    if "|" in header[0]:
        table = _between_bars(text, text.count("\n", 0, header.start()), source)
    elif re.search("[,;\t]", header[0]):
        table = parse_table(text, source, expect=sorted(_FIELDS))
    else:
        raise InputError(f"{source} is from sacct without -P, which cuts long cells; use {COMMAND}")
    for names in (IDS, ("Submit",), ("Start",), ("End",), CORES):
        if not table.find(*names):
            raise InputError(f"{source} has no field {names[0]}; use {COMMAND}")
    return table


def _between_bars(text: str, header: int, source: str) -> Table:
    lines = text.split("\n")
    names = [name.strip('"# ') for name in lines[header].split("|")]
    used = {name: at for at, name in enumerate(names) if fold(name) in _FIELDS}
    free = [at for at, name in enumerate(names) if _FREE_TEXT.fullmatch(fold(name))]
    is_clear = bool(free) and not any(free[0] < at < free[-1] for at in used.values())
    cells, numbers, others = [], [], []
    for number, line in enumerate(lines, start=1):
        if not line.strip(" \t|") or line == lines[header]:
            continue
        if number <= header or line.startswith(("# ", "sacct: warning")):
            others.append(number)
            continue
        row = line.split("|")
        if len(row) > len(names) and is_clear:
            del row[free[0] : free[0] + len(row) - len(names)]
        if len(row) != len(names):
            raise InputError(
                f"{source}, line {number}: it has {len(row)} fields, and the header {len(names)}; "
                "if a job's name or comment holds a bar or a line end, leave that field out"
            )
        cells += [row[at].strip('" ') for at in used.values()]
        numbers.append(number)
    grid = np.array(cells, dtype=object).reshape(len(numbers), len(used))
    notes = [passed_over(source, others, "a title or a comment")] if others else []
    return Table(source, dict(zip(used, grid.T, strict=True)), np.array(numbers, int), "|", notes)
