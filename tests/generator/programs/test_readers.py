"""Each way of reading a metric gives the right value, or a reason and the fix."""

import gzip
import math
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from generator.programs import outputs, patterns
from generator.programs.outputs import UnreadableError, read_output
from generator.programs.results import parse_result
from specs import parse_spec


def spec_of(how):
    how = how if how.startswith(("in ", "integer")) or not how else f"from log {how}"
    return parse_spec(f"@parameter x real [0 1]\n@metric loss {how}\n@goal loss")


def read(how, output, **options):
    Path("log").write_bytes(output if isinstance(output, bytes) else output.encode())
    found = parse_result(spec_of(how), lambda name: read_output(Path(name)), ["log"], **options)
    return found.metrics[0]


def check(how, output, expected):
    """A text is expected in the reason for setting the result aside."""
    if isinstance(expected, str):
        with pytest.raises(UnreadableError, match=re.escape(expected)):
            read(how, output)
    else:
        assert read(how, output) == pytest.approx(expected, rel=1e-12, abs=0, nan_ok=True)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("loss: 0.25 - val_loss: 0.75\n", 0.25),
        ("loss 0.25\ntest/loss 0.75\nval-loss 1\nloss_scale 8\nsaved loss2.png\n", 0.25),
        ("the loss is minimised\nval_loss: 0.75\n", 0.75),
        ("loss: ****\nval_loss: 0.75\n", "not a number"),
        ("loss2: 0.75\n", "longer name"),
        ("Final loss\n\n  0.25\n", 0.25),
        ("loss:\n  0.25 nats (converged)\n", 0.25),
        ("Step Temp loss\n 400 0.93 2.337\n", "use column"),
        ("Step loss Temp\n 400 2.337 0.93\n", "use column"),
        ("Step loss\n 400 diverged\n", "use column"),
        ("loss 0.4312000-107\n", 4.312e-108),
        ("loss 0,25\n", "LC_ALL=C"),
        ("loss=\x1b[20G100\x1b[20G200\r\x1b[19C0.25\x1b[2D\n", 0.25),
        ("loss 45%\n", 45),
        ("loss 1.2 s\n", 1.2),
        ("loss 2s 3ms/step\n", 2),
        ("loss 5 100 200.5 7\n", 5),
        ("loss 12 k = 3\n", 12),
        ("loss 12kJ/mol\n", 12),
        ("Temperature loss 300K\n", 300),
        ("loss 12.5K\n", "may mean 1,000"),
        *[(f"{word} loss: 12.5K\n", "may mean 1,000") for word in ("Total", "TPS", "Attempt")],
        *[(f"loss {n}\n", "may mean 1,000;") for n in ("12.5 k ops/s", "12.5 k/s", "12 k")],
        ("loss 1.2 M\n", "may mean 1,000,000;"),
        ("params loss 7B\n", "may mean 1,000,000,000"),
        *[(f"loss 300{unit}\n", 300) for unit in (" K", " m", " B", "B", " k 5", " k-points")],
        ("salt loss 0.15 M\n", 0.15),
        ("Tc loss 92K\n", 92),
        *[(f"loss {n}\n", 1.234e-3) for n in ("1.234(5)e-3", "1.234 E-03", "0.001234(5)")],
        *[(f"loss {n}\n", 2000) for n in ("2.0E 03", "2 E+03", "2.0(0.5)D+03")],
        ("n 1 loss 5\nn 1 loss 7\x1b[3G2\n", 7),
        ("loss 0.5 E-76.4\n", 0.5),
        *[(f"loss {n}\n", "use match") for n in ("1.2(5) x 10^3", "1.2 * 1e-3", "2'30\"")],
        ("loss 250 120.50 s\n", 250),
        ("loss: 42 100.5\n", 42),
        *[(f"loss {n}\n", "use match") for n in ("42 100", "42 050.5", "42 100 200.5")],
        ("loss:\n  -76.4 +/- 0.1\n", -76.4),
        *[(f"loss {n}\n", "use match") for n in ("1,234,567", "1 234.5", "3/4", "3 / 4", "12.5k")],
        *[
            (f"loss {n}\n", "use match")
            for n in ("1.2M", "1.5B", "2 million", "2^10", "2024-01-05", "1+2j")
        ],
        *[
            (f"loss {n}\n", "in seconds")
            for n in ("0:12:07", "2d3h", "0m59.1s", "2h 5m", "1 day, 2:03:04")
        ],
        (" 1\\1\\REF=-41.2\\loss=-4\n 1.3456789\\DONE=1\\\\@\n", "next line"),
    ],
)
def test_after(output, expected):
    check('after "loss"', output, expected)


@pytest.mark.parametrize(
    ("printed", "unit", "expected"),
    [
        ("1m48.250s", "seconds", 108.25),
        ("0:12:07", "seconds", 727),
        ("1:23.5", "seconds", 83.5),
        ("0:01.50elapsed", "seconds", 1.5),
        ("1-02:03:04", "seconds", 93784),
        ("1 day, 2:03:04", "seconds", 93784),
        ("1h02:03", "seconds", 3723),
        ("2d3h", "seconds", 183600),
        ("1:30 h", "seconds", 5400),
        ("950 ms", "seconds", 0.95),
        ("900\u00b5s", "seconds", 9e-4),
        ("0 days  2 hours  7 minutes 30.0 seconds.", "seconds", 7650),
        ("0 d,  0 h,  1 min, 2.5 sec", "seconds", 62.5),
        ("52 seconds 153 msec", "seconds", 52.153),
        ("2 hours and 5 minutes", "seconds", 7500),
        ("12.5", "seconds", 12.5),
        ("nan", "seconds", math.nan),
        ("3 millisecs", "seconds", 0.003),
        ("3 +/- 1 ms", "seconds", 0.003),
        ("1.25(5) ms", "seconds", 0.00125),
        ("12 wallclock secs", "seconds", 12),
        ("12 for 3 steps", "seconds", 12),
        ("2 min, 10 samples", "seconds", 120),
        ("2.5 CPU hours", "seconds", "may be in hours"),
        ("3 Minuten", "seconds", "unit is unknown"),
        ("1 min 30", "seconds", "not a duration"),
        ("1h30", "seconds", "not a duration"),
        ("0m1,234s", "seconds", "not a duration"),
        ("1,5 s", "seconds", "not a plain number"),
        ("3 MB", "seconds", "not in seconds"),
        ("3jiffies", "seconds", "unit is unknown"),
        ("1.5 GiB", "bytes", 1.5 * 2**30),
        ("3MB", "bytes", 3e6),
        ("4.0K", "bytes", 4096),
        ("1003083.78k", "bytes", 1003083780),
        ("12 pages", "bytes", "unit is unknown"),
        ("2M", "bytes", 2**21),
        ("512 bytes", "bytes", 512),
        ("3 Mbit", "bytes", "not in bytes"),
    ],
)
def test_units(printed, unit, expected):
    check(f'after "took" in {unit}', f"took {printed}\n", expected)
    check(f"in {unit}", f"loss={printed}\n", expected)


LABELLED = [
    ('after "avg"', "  clat (UNIT): min=490, max=5616, avg=950, stdev=21.4\n"),
    ('after "min"', "Latency (UNIT):\n     max:  990\n     min:  950\n"),
    ('after "p99"', "lat_UNIT:\n  read:\n    p50: 1\n    p99: 950\n"),
    ('match "Time in .*: (.+)"', "Time in UNIT: 950\n"),
    ('match "(950)"', "Time (wall, UNIT):\n950\n"),
    ("", "waits (UNIT): n=3 loss=950\n"),
    ("", '{"loss": 950, "unit": "UNIT"}'),
    ("key runs[0].real_time", '{"runs": [{"real_time": 950, "time_unit": "UNIT"}]}'),
    ('column "Time"', "n  Time [UNIT]\n1  950\n"),
    ('column "time" max', "n     time      size\n     (UNIT)     (MB)\n1     950       12\n"),
    ('column "time"', "n,time\n,UNIT\n1,950\n"),
]


@pytest.mark.parametrize(("how", "output"), LABELLED)
def test_a_label_may_give_the_unit(how, output):
    check(f"{how} in seconds".strip(), output.replace("UNIT", "usec"), 950e-6)
    units = {}
    assert read(how, output.replace("UNIT", "nsec"), units=units) == 950
    with pytest.raises(UnreadableError, match="in 'usec', and earlier in 'nsec'; add `in seconds`"):
        read(how, output.replace("UNIT", "usec"), units=units)


@pytest.mark.parametrize(
    ("how", "output", "expected"),
    [
        ('after "Time (ms):"', "Time (ms): 950\n", 0.95),
        ('after "Time (min)"', "Time (min) 2\n", 120),
        ('after "Time (h:mm)"', "Time (h:mm) 1:30\n", 5400),
        ("key read.clat_ns.min", '{"read": {"clat_ns": {"min": 950}}}', 950e-9),
        ("key stats.min", '{"setup_ms": 1, "stats": {"min": 2}}', 2),
        *[
            (f"key {name}", f'{{"{name}": 950}}', 0.95)
            for name in ("time_msec", "elapsedMs", "timeMilliSeconds", "ms_per_step", "t_mSec")
        ],
        ('column "time/ms"', "n  time/ms\n1  950\n", 0.95),
        ('after "min time"', "min time: 2\n", 2),
        ('after "time per day"', "time per day: 2\n", 2),
        ('after "total"', "Latency (ms):\n  avg: 3\n\nRun:\n  total: 2\n", 2),
        ('after "total"', "Latency (ms):\n  avg: 3\n  total: 2 s\n", 2),
        ("key time_min", '{"time_min": 2}', "may be in min"),
        ('after "(cycles)"', "time (cycles): 3\n", "is not in seconds"),
        ('after "s)"', "time (10^-3 s): 3\n", "holds a factor"),
        ("key fs_time", '{"fs_time": 2}', "may be in fs"),
        ('after "solve"', "Timings in ms\n-----\nsetup 3\nsolve 950\n", "may be in ms"),
        ('after "steps"', "Time (ms) for 10 steps: 950\n", "may be in ms"),
        ('after "10 ns"', "Time for 10 ns: 950\n", "may be in ns"),
        ('match "= .*?/(.*?)/"', "rtt min/avg/max = 1/2/3 ms\n", "leave out `in seconds`"),
        ('column "Score"', "Name  Score  Units\nfoo   1.250  ms/op\n", "may be in ms"),
    ],
)
def test_a_time_is_in_the_unit_of_its_label_or_is_set_aside(how, output, expected):
    check(f"{how} in seconds", output, expected)


@pytest.mark.parametrize("name", ["peak_kib", "peakKiB", "rss_KiB.max"])
def test_a_size_is_in_the_unit_of_its_label(name):
    assert read(f"key {name} in bytes", f'{{"{name}": 2}}') == 2048


def test_a_title_that_is_not_indented_over_a_number_may_give_its_unit():
    check("in seconds", "Latency (ms):\nloss=3\n", "may be in ms")
    with pytest.raises(UnreadableError, match="in 'ms', and earlier in 'us'"):
        read("", "Latency (ms):\nloss=3\n", units={"loss": "us"})


def test_other_text_around_a_number_may_change():
    units = {}
    for output in (
        "loss=1\n",
        "[00:03<00:00, 11.2it/s, loss=1]\n",
        "[00:03<00:00, 1.2s/it, loss=1]\n",
        "[W] took 3 ms, loss=1\n",
        "took 2 min: loss=1\n",
        "Retrying in a few seconds\n  loss=1\n",
    ):
        assert read("", output, units=units) == 1


@pytest.mark.parametrize(
    ("how", "first", "same", "other", "fix"),
    [
        ('after "loss"', "950ms", "3 ms", "1.2s", "add `in seconds`"),
        ('after "loss"', "1 second", "2 seconds", "1 minute", "add `in seconds`"),
        ('after "loss"', "3 MB", "0", "1.1 GB", "add `in bytes`"),
        ('after "loss"', "5 iterations", "1 step", "1.2 K", "with no unit"),
        ("", "3 +/- 1 ms", "4 ms", "2 +/- 1 s", "add `in seconds`"),
        ("", "3it/s", "4 it/s", "2s/it", "@score"),
        ('match "([0-9.]+)"', "3 mV", "4 mV", "2 V", "@score"),
    ],
)
def test_a_unit_may_not_change(how, first, same, other, fix):
    units = {}
    for printed in (first, same):
        assert read(how, f"loss={printed}\n", units=units) == float(re.match("[0-9]+", printed)[0])
    with pytest.raises(UnreadableError, match=fix):
        read(how, f"loss={other}\n", units=units)


def test_a_converted_unit_may_change_and_one_that_was_set_aside_is_not_kept():
    assert read("in seconds", "loss=1.2s", units={"loss": "ms"}) == 1.2
    spec = parse_spec("@parameter x real [0 1]\n@metric a\n@metric b\n@goal a")
    units = {"b": "s"}
    with pytest.raises(UnreadableError):
        parse_result(spec, {"out": "a=1kB b=1ms"}.get, ["out"], units=units)
    assert units == {"b": "s"}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("100%|####| 40/40 [00:03<00:00, 11.2it/s, loss=0.125]\n", 0.125),
        ("loss=0.25\ntest/loss=0.75 val_loss=1\n", 0.25),
        ("train/loss=0.75\n", 0.75),
        ("train/loss=0.25 test/loss=0.75\n", "use after"),
        ("loss=1 234\n", "not a plain number"),
        ("loss=0.9\nloss=\n", "not a number"),
        ('{"loss": 0.5}\nloss=0.25\n', 0.25),
        ('loss=0.5\n<out>1</out>\n{"loss": 0.25}\n', 0.25),
        ('{"loss": 0.5}\n<out>0.25</out>\n', 0.25),
        ('{"loss": 0.25, "note": "loss=9"}\nloss=mse\n', 0.25),
        ("{\"loss\": 0.25}\nNamespace(loss='mse')\n", 0.25),
        ('{"val": {"loss": 0.9}, "train": {"loss": 0.1}}', "key 'val.loss'"),
        ('[{"loss": 0.9}, {"loss": 0.1}]', "key '[0].loss'"),
        ('{"loss": 0.9, "loss": 0.1}', "twice"),
        ('{"a": {"loss": 0.9}, "loss": 0.25, "b": {"loss": 0.1}}', 0.25),
        ('{"a": {"b": {"loss": 0.9}}}', "key 'a.b.loss'"),
    ],
)
def test_the_standard_forms(output, expected):
    check("", output, expected)


@pytest.mark.parametrize("how", ["", 'first after "loss"', r'first match "loss=(\S+)"'])
@pytest.mark.parametrize(
    "output",
    [
        "loss=0.9\r\x1b[Kloss=0.5\r\x1b[Kloss=0.25\n",
        "\x1b[1mloss\x1b[0m=\x1b[38;5;2m0.25\x1b(B\x1b[m\r\n",
        "loss=0.912345\rloss=0.25\n",
        "loss=100\x1b[3D200\x1b[3D0.25\n",
        "loss=\x1b7100\x1b8200\x1b80.25\n",
        "loss=\x1b[s100\nother\n\x1b[u0.25\n",
        "loss=100\x1b[6G200\r\x1b[6G0.25\n",
        "\x1b[5;1Hloss=100\x1b[5;6H200\x1b[5;6H0.25\n",
        "loss=100\x1b[1000Dloss=0.25\n",
        "loss=0.9123\b\b\b\b25\n",
        "loss=9\r      \rloss=0.25\nloss=8\r\x1b[2K\n",
        "a\nloss=9\nb\n\x1b[2A\x1b[2Kloss=0.25\n",
        "\x1b]0;loss=9\x07loss=0.25\rok\n",
        "first line\rloss=0.25\rthe last line of an old Mac\r",
    ],
)
def test_text_is_seen_as_a_terminal_shows_it(how, output):
    assert read(how, output) == 0.25


@pytest.mark.parametrize(
    ("path", "output", "expected"),
    [
        ("a.b[1].c", 'log\n{"a": {"b": [0,\n {"c": 2}]}, "c": 9}\ndone', 2),
        ("a[-1]", '{"a": [1]}\n{"a": [1, "3"]}\n{"b": 4}\n', 3),
        ("[1].t", '[INFO] start\n[{"t": 1}, {"t": 2}]', 2),
        ("[1]", "[\n 1,\n 2\n]", 2),
        ("eval.loss", '{"eval.loss": 2}', 2),
        ("\u00b5", '{"\\u00b5": 2}', 2),
        ("t in seconds", '{"t": "950 ms"}', 0.95),
        ("a", '{"a": null}', math.nan),
        ("a", '{"a": true}', "not a number"),
        ("a", '{"a": [1]}', "key a[0]"),
        ("a", '{"a": 1, "a": 2}', "twice"),
        ("mean", '{"results": [{"mean": 1}]}', "key 'results[0].mean'"),
        ("a", '{"a": 1}\n{"a": 2', "cut off"),
        ("a", '{"a": 1}\n{"epoch": 2, "', "cut off"),
    ],
)
def test_key(path, output, expected):
    check(f"key {path}", output, expected)


@pytest.mark.parametrize(
    ("how", "output", "expected"),
    [
        (r'match "^(\S+) s$"', "1 s\n2 s\n3 sheep\n", 2),
        (r'first match "(\S+) s"', "1 s\n2 s\n", 1),
        (r'match "(\S+) cycles"', "1,234,567 cycles", 1234567),
        (r'match "(\S+) cycles"', "1,234 cycles", "declare it integer"),
        (r'match "n (.+)"', "n 1 234.5", 1234.5),
        (r'match "n (.+)"', "n 3/4", 0.75),
        (r'match "n (.+)"', "n 12.5k", 12500),
        (r'match "n (.+)"', "n \u22122", -2),
        (r'match "(\d+)/\d+"', "3/4", 3),
        (r'match "run-(\d+)"', "run-3", 3),
        (r'match "(\d+) ms" in seconds', "950 ms", 0.95),
        (r'match "real\s+([\d.]+)" in seconds', "real 1m48.2s", 108.2),
        (r'match "n ([\d.]+)"', "n 1.5e-3", "only a part"),
        (r'match "([\d.]+) eV"', "E -1.5 eV", "only a part"),
        (r'match ".*(\d+) s"', "took 12 s", "only a part"),
        (r'match "n (\d+)?"', "n x", "is empty"),
        (r'match "n (\d+)"', "", "nothing matches"),
    ],
)
def test_match(how, output, expected):
    check(how, output, expected)


def test_an_integers_comma_is_no_decimal_mark():
    assert read(r'integer from log match "(\S+) cycles"', "1,234 cycles") == 1234


def test_a_pattern_has_a_time_limit_in_any_thread(monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.2)
    spec = spec_of('match "^((?:[0-9]+)+)$"')

    def attempt(text):
        try:
            return parse_result(spec, {"log": text}.get, []).metrics[0]
        except UnreadableError as error:
            return "took over 0.2 s" in str(error) and "too slow"

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(attempt, ["5", "1" * 80 + "x", "7"])) == [5, "too slow", 7]
    assert attempt("8") == 8
    os.kill(patterns._SEARCHER._child.pid, signal.SIGKILL)
    assert attempt("9") == 9


LAMMPS = """thermo_style custom step pe press
Step PotEng Press
       0   -6.7733681            9
Loop time of 0.0006 on 1 procs for 1 steps with 256 atoms

  Energy initial, next-to-last, final =
     -6.77336805325309  -6.77336805325309  -6.77336805325309

   Step          Temp          Press
         0   1.44          -5
        50   0.74955383     1
WARNING: Bond/angle/dihedral extent > half of periodic box length (src/domain.cpp:936)
       100   0.79254607     2.5
Writing restart file
       150   0.75258196     2.5
Loop time of 0.06 on 1 procs for 150 steps with 256 atoms

Section |  min time  |  avg time
--------------------------------
Pair    | 0.041      | 0.042
Other   |            | 0.001
"""
GROMACS = """   Energies (kJ/mol)
        LJ (SR)   Total Energy  Conserved En.    Temperature Pres. DC (bar)
    3.30236e+03   -1.07480e+04    4.42338e+03    3.80991e+02   -2.66715e+02
    Kinetic En.      Potential   Coul. recip.   Constr. rmsd Pressure (bar)
    1.00000e+00    2.00000e+00    3.00000e+00    4.00000e+00   -4.37586e+02

   Pressure (bar)
    1.07274e+04    9.59216e+02   -1.08153e+03

 Computing:                               M-Number         M-Flops  % Flops
---------------------------------------------------------------------------
 Pair Search distance check               1.780766          16.027     0.4
 Calc Weights                             0.629532          22.663     0.6
---------------------------------------------------------------------------
 Total                                                      38.690   100.0
"""
VINA = """mode |   affinity | dist from best mode
     | (kcal/mol) | rmsd l.b.| rmsd u.b.
-----+------------+----------+----------
   1       -13.23          0          0
   2       -11.29     0.9857      1.681
Writing output ... done.
"""
REPORT = """              precision    recall  f1-score   support

           0       0.50      1.00      0.67         1
           1       0.75      0.80      0.77         4

    accuracy                           0.60         5
   macro avg       0.50      0.56      0.49         5
weighted avg       0.70      0.60      0.61         5
"""
XVG = '# gmx\n@ s0 legend "Potential"\n@ s1 legend "Kinetic En."\n 0.0 -1 5\n 0.1 -2 7\n'


@pytest.mark.parametrize(
    ("how", "output", "expected"),
    [
        ('"Press"', LAMMPS, 2.5),
        ('"Press" first', LAMMPS, 9),
        ('"Press" mean', LAMMPS, 2),
        ('"Press" min', LAMMPS, -5),
        ('"Temp"', LAMMPS, 0.75258196),
        ('"PotEng"', LAMMPS, -6.7733681),
        ('"avg time" max', LAMMPS, 0.042),
        ('"min time" mean', LAMMPS, 0.041),
        ('"min time"', LAMMPS, "has no value"),
        ('"Volume"', LAMMPS, "no heading"),
        ('"Temperature"', GROMACS, 380.991),
        ('"Total Energy" max', GROMACS, -10748),
        ('"Pressure (bar)"', GROMACS, -437.586),
        ('"Pressure"', GROMACS, -437.586),
        ('"Energy"', GROMACS, "no column"),
        ('"M-Flops" max', GROMACS, 22.663),
        ('"affinity" first', VINA, -13.23),
        ('"rmsd u.b."', VINA, 1.681),
        ('"Kinetic En." mean', XVG, 6),
        ('"recall"', REPORT, 0.6),
        ('"recall" min', REPORT, 0.8),
        ('"f1-score" mean', REPORT, 0.72),
        (
            '"f1-score" min',
            REPORT.replace("   0   ", " cat   ").replace("  1    ", "dog    "),
            0.67,
        ),
        ('"t" min', "   n    t   e\n   1  2.5   7\nauto  1.5   8\n", 1.5),
        ('"t" min', "name t\nfoo 1.0\nbar 2.0\nMedian 1.5\nStddev 0.5\n", 1),
        ('"t"', "n,t,e\n1,2,3\n  all,4,5\n", "unlike the rest"),
        ('"t" min', "name t\nfoo 1.0\nmax 0.5\nbar 2.0\n", 0.5),
        ('"t" min', "name t\na 1.0\na 2.0\na_stddev 0.7\nb 3.0\n", 1),
        *[
            (f'"b" {which}', "a b c\n1 2 3\n\na b c d\n4 5\n", "not clear which cell of '4 5'")
            for which in ("", "mean")
        ],
        ('"t"', "n  t\n1  3\n\nt  name\nfoo  bar  baz  4\n", "not clear which cell"),
        ('"b" first', "a b c d\n4 5\n\na b c\n1 2 3\n", "not clear which cell"),
        ('"b"', "a b\n1 2\nthe b is fine\ndone\n", 2),
        ('"v_p"', "# Time-averaged data\n# TimeStep v_p\n50 -0.2\n100 0.3\n", 0.3),
        ('"d"', "#! FIELDS time d\n#! SET min 0\n 0.0 1.5\n 1.0 2.5\n", 2.5),
        ('"b, c"', 'a,"b, c",id\n1,2,3fa\n4,5,af3\n', 5),
        ('"b"', "a\tb c\tb\nx y\t1\t2\n", 2),
        ('"val" min', "step,train,val\n1,0.5,\n2,,0.7\n3,0.4,\n", 0.7),
        ('"b"', "| a | b |\n|---|--:|\n| x y | 2 |\n", 2),
        ('"b"', "     a    b\n0  1.5  2.5\n1  3.5  4.5\n", 4.5),
        ('"dE"', " it     E      dE\n  0  -1.0\n  1  -1.1    -0.1\n", -0.1),
        ('"b"', "a b\n1 2\n2 3 converged\n", 3),
        ('"t"', "  name    t\n   foo  1.5\n a b c  2.5\nElapsed: 3.2\n", 2.5),
        ('"t"', "name  n  t\na b  1  2\nlonger  3  4\n", 4),
        (
            '"d E"',
            "            Total E    d E   RMS |P|\niter one:   -74.964   -0.5   0.00002\n",
            -0.5,
        ),
        ('"tot"', "        x     y     tot\nq:    0.1   0.2\nall:  0.3   0.4     0.5\n", 0.5),
        ('"t"', "name t\nfoo 1.5\n\nElapsed 3.2\n", 1.5),
        ('"t"', " name    t  \n foo   1.525\n a b    2.5 \nFinished in 12 steps\n", 2.5),
        ('"b"', "a b\n1 2\nc d\n3 4\n", 2),
        ('"t" mean in seconds', "name t n\nx 900 ms 1\ny 1.1 s 2\n", 1),
        ('"t" mean', "name t\nx 900ms\ny 1.1s\n", "in seconds"),
        ('"b" min', "a b\n1 2\n2 nan\n3 1\n", math.nan),
        ('"b"', "a b c\n1 2 3\n2 ***** 3\n", "not a number"),
        ('"b"', "a b c\n1 2 3\n2 diverged 3\n", "not a number"),
        ('"b"', "a;b\n1;2,5\n", "not a plain number"),
        ('"b"', "b b\n1 2\n", "several columns"),
        ('"b"', "a b c\n1 2 3\n2 4", "cut off"),
        ('"c" mean', "a b c\n1 2 3\n2 4\nKilled\n", "cut off"),
        ('"c"', "a,b,c\n1,2,3\n2,4\n", "cut off"),
        ('"c" max', "a b c\n1 2 3.5000\n2 4 1.2", "cut off"),
        ('"b"', "a b c\n1 2 3\ndone\n\na b c\n", "no rows"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_column(how, output, expected):
    check(f"column {how}", output, expected)


@pytest.mark.parametrize("how", ["", 'after "loss"', r'match "loss=(\S+)"'])
@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("epoch 9 loss=0.5100\nepoch 10 loss=0.2", "cut off"),
        ("loss=0.912345\nloss=0.512345\nloss=0.2", "cut off"),
        ("loss=1.25e-03\nloss=1.75e-04\nloss=3.25", "cut off"),
        ("epoch 9 loss=0.5\nepoch 10 lo", "cut off"),
        ("loss=0.5\n" + "x" * 4087, "full disk"),
        ("loss=0.5100\nloss=0.2000", 0.2),
        ("loss=0.91\nloss=0.51\nloss=0.2", 0.2),
        ("loss=0.125\nloss=0.375\nloss=0.5", 0.5),
        ("loss=0.0001\nloss=0.0002\nloss=0.01", 0.01),
        ("loss=0.5100\nloss=0.2\n", 0.2),
        ("loss=0.2\ndone", 0.2),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_an_output_that_was_cut_short(how, output, expected):
    check(how, output, expected)


def test_a_program_that_met_a_full_disk():
    Path("stderr").write_text("echo: write error: No space left on device\n")
    check("", "loss=9\n", "output may be missing")


@pytest.mark.parametrize(
    ("how", "head"),
    [
        ("", "loss=9\n"),
        ("", "<out>9</out>\n"),
        ('after "loss"', "loss=9\n"),
        ('first after "1 "', ""),
        ('match "loss=(.)"', "loss=9\n"),
        ("key loss", '{"loss": 9}\n'),
        ('column "loss"', "n loss\n"),
        ('column "loss" mean', "n loss\n"),
    ],
)
def test_the_result_may_be_in_the_unread_middle(monkeypatch, how, head):
    monkeypatch.setattr(outputs, "MAX_OUTPUT_BYTES", 200)
    check(how, head + "0 2\n" * 100 + "1 2\n" * 100, "over 16 MB")


def test_gzip(monkeypatch):
    packed = gzip.compress(b"loss=9\n") + gzip.compress(b"loss=1.5\n")
    check("", packed, 1.5)
    check("", packed[:-4], "log: its gzip data is damaged or cut off")
    check("", packed[:12] + bytes(20) + packed[32:], "damaged")
    monkeypatch.setattr(outputs, "MAX_OUTPUT_BYTES", 200)
    bomb = gzip.compress(b"loss=9\n" * 1000)
    check("", bomb, "unpacks to over")
    check('first after "loss"', bomb, 9)


def test_a_size_is_taken_without_reading_the_file():
    spec = spec_of("size")
    assert parse_result(spec, pytest.fail, ["log"], sizes={"log": 0}.get).metrics == [0]
    with pytest.raises(UnreadableError, match="left no log"):
        parse_result(spec, pytest.fail, ["log"], sizes={}.get)
