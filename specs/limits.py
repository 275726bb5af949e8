"""How large users' files may be. docs/files.md lists these."""

from specs.errors import InputError

MB = 2**20

FILE_BYTES = 512 * MB  # unpacked
STREAM_BYTES = 64 * MB  # a pipe or a device does not say its size beforehand
SETTINGS_BYTES = 1 * MB  # a spec, a model or a campaign
XML_BYTES = 4 * MB
TEMPLATE_BYTES = 64 * MB
HOST_EXPORT_BYTES = 16 * 1024 * MB  # never held in memory
HOST_BYTES = 1 * MB
# Real tables and logs pack about ten times, and a bomb a thousand times.
PACKING_RATIO, FREELY_PACKED_BYTES = 200, 32 * MB

LINE_CHARACTERS = 1_000_000
LINES = 10_000_000
COLUMNS = 10_000
CELLS = 50_000_000
NAME_CHARACTERS = 1_000  # of a value in JSON, with the names of the objects around it

DIRECTIVES = 1_000  # of each kind
GOALS = 4
FORMULAS = 10_000
CHOICES = 10_000
NESTING = 50
CHAIN = 50  # of @let values, or of a model's targets, each using the one before
TEMPLATE_FIELDS = 100_000
JOBS_PER_BUNDLE = 1_000


def check_lines(text: str, source: str) -> None:
    """Refuses too many lines, or too long a one, without splitting the text."""
    if text.count("\n") > LINES:
        raise InputError(f"{source} has more than {LINES:,} lines, which is the limit")
    start = 0
    while len(text) - start > LINE_CHARACTERS:
        end = text.rfind("\n", start, start + LINE_CHARACTERS + 1)
        if end < 0:
            line = text.count("\n", 0, start) + 1
            raise InputError(
                f"{source}, line {line}: the limit for a line is {LINE_CHARACTERS:,} characters"
            )
        start = end + 1


def check_shape(rows: int, columns: int, source: str) -> None:
    for what, count, most in (
        ("rows", rows, LINES),
        ("columns", columns, COLUMNS),
        ("cells", rows * columns, CELLS),
    ):
        if count > most:
            raise InputError(f"{source} has more than {most:,} {what}, which is the limit")


def check_unpacked(size: int, packed: int, source: object, most_bytes: int = FILE_BYTES) -> None:
    """Refuses a file whose `packed` bytes unpack to too large a `size`."""
    if size > most_bytes:
        raise too_large(source, most_bytes)
    if size > max(FREELY_PACKED_BYTES, PACKING_RATIO * packed):
        raise InputError(
            f"{source} unpacks to over {PACKING_RATIO} times its size, which is the limit; "
            "if it is sound, unpack it first or save it as plain text"
        )


def too_large(source: object, most_bytes: int) -> InputError:
    return InputError(f"{source} is larger than {most_bytes // MB:,} MB, the limit for its kind")
