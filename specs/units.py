"""Units of time and of memory, by their names in lower case, and a unit in a title."""

SECONDS = {
    name: size
    for size, names in {
        604800.0: "week weeks wk",
        86400.0: "d day days",
        3600.0: "h hr hrs hour hours",
        60.0: "m min mins minute minutes",
        1.0: "s sec secs second seconds",
        1e-3: "ms msec msecs millis millisec millisecs millisecond milliseconds",
        1e-6: "us \u00b5s \u03bcs usec usecs \u00b5sec \u03bcsec micros microsec microsecs "
        "microsecond microseconds",
        1e-9: "ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds",
        1e-12: "ps picosecond picoseconds",
        1e-15: "fs femtosecond femtoseconds",
    }.items()
    for name in names.split()
}
BYTES = {"b": 1.0, "byte": 1.0, "bytes": 1.0} | {
    name: float(base**power)
    for power, word in enumerate(("kilo", "mega", "giga", "tera", "peta"), start=1)
    for p in word[0]
    for base, names in {
        1000: (f"{p}b", f"{p}byte", f"{p}bytes", f"{word}byte", f"{word}bytes"),
        1024: (p, f"{p}i", f"{p}ib", f"{p}ibyte", f"{p}ibytes"),  # bare, as du and Slurm print
    }.items()
    for name in names
}


def titled(quantity: str, unit: str | None) -> str:
    """The quantity and its unit, unless it ends in a bracket and so states one already."""
    return quantity if not unit or quantity.endswith((")", "]")) else f"{quantity} ({unit})"
