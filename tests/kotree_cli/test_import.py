"""Other tools' exports, in the layouts that those tools write."""

from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json

SPEC = "@parameter lr real [1e-4 1] log\n@metric loss\n@goal loss\n"
OPTUNA = """,number,value,datetime_start,duration,params_lr,user_attrs_mem,state
0,0,0.5,2026-01-31 18:30:00.25,0 days 00:01:03.500000,0.1,7,COMPLETE
1,1,,2026-01-31 18:31:00.25,0 days 00:00:00.000061,,,FAIL
2,2,0.01,2026-01-31 18:32:00.25,0 days 00:00:01,0.2,7,PRUNED
3,3,,2026-01-31 18:33:00.25,0 days 00:00:02,0.3,7,FAIL
4,4,0.25,2026-01-31 18:34:00.25,1 days 00:00:00,0.4,8,COMPLETE
5,5,,2026-01-31 18:35:00.25,,0.5,,RUNNING
6,6,,,,,,WAITING
"""
AX = """,trial_index,arm_name,trial_status,generation_node,loss,lr
0,0,0_0,COMPLETED,Sobol,0.5,0.1
1,1,1_0,EARLY_STOPPED,Sobol,0.01,0.2
2,2,2_0,FAILED,Sobol,,0.3
3,3,3_0,COMPLETED,Sobol,0.25,0.4
4,4,4_0,ABANDONED,Sobol,,0.5
"""
RAY = """,loss,lr,done,training_iteration,trial_id,time_total_s,config/lr,config/epochs,logdir
0,0.5,0.00001,False,8,a1_00000,63.5,0.1,8,a1_00000
1,0.01,0.00002,True,2,a1_00001,3,0.2,8,a1_00001
2,,,,,a1_00002,,0.3,8,a1_00002
3,0.25,0.00004,False,8,a1_00003,86400,0.4,8,a1_00003
"""
WANDB = """"Name","State","Notes","Created","Runtime","lr","loss"
"a","finished","-","2026-01-31T18:30:00.000Z","63.5","0.1","0.5"
"b","killed","-","2026-01-31T18:31:00.000Z","3","0.2","0.01"
"c","crashed","-","2026-01-31T18:32:00.000Z","3","0.3","0.02"
"d","finished","-","2026-01-31T18:33:00.000Z","86400","0.4","0.25"
"""
WANDB_SCRIPT = """,summary,config,name
0,"{'loss': 0.5, '_wandb': {'runtime': 3}}","{'lr': 0.1, 'tags': ['a']}",a
1,"{'loss': nan}",{'lr': 0.3},c
2,"{'loss': 0.25}",{'lr': 0.4},d
"""
DAKOTA = """%eval_id interface             lr         obj_fn
1            NO_ID            0.1            0.5
2            NO_ID            0.3            nan
3            NO_ID            0.4           0.25
"""
SCIKIT_LEARN = """,param_net__lr,param_net__depth,params,mean_test_score,rank_test_score
0,0.1,,"{'net__depth': None, 'net__lr': 0.1}",0.5,1
1,0.3,2,"{'net__depth': 2, 'net__lr': 0.3}",,3
2,0.4,2,"{'net__depth': 2, 'net__lr': 0.4}",0.25,2
"""


def run(table, *options, spec=SPEC):
    Path("s").write_text(spec)
    Path("t").write_text(table)
    return kotree("import", "t", "--spec", "s", *options)


def stored(*columns):
    return [tuple(row[name] for name in columns) for row in kotree_json("export")]


@pytest.mark.parametrize(
    ("table", "is_timed"),
    [(OPTUNA, 1), (AX, 0), (RAY, 1), (WANDB, 1), (WANDB_SCRIPT, 0), (DAKOTA, 0)],
    ids=["Optuna", "Ax", "Ray Tune", "W&B", "W&B's script", "Dakota"],
)
def test_an_export_is_taken_as_it_is(table, is_timed):
    assert run(table).out.startswith("Imported 2 results and 1 failure")
    assert stored("lr", "state") == [(0.1, "succeeded"), (0.3, "failed"), (0.4, "succeeded")]
    times = (63.5, 86400) if is_timed else (None, None)
    assert stored("loss", "elapsed")[::2] == [(0.5, times[0]), (0.25, times[1])]
    assert "already has" in run(table).err


def test_rows_without_an_outcome_are_counted_and_placed(caplog):
    kinds = "1 pruned, 1 running, 1 waiting, 1 failed without a full setting"
    assert run(OPTUNA).out.endswith(f"; 4 rows had no outcome ({kinds}).\n")
    assert caplog.messages[:2] == [
        "t: read loss from the column 'value'",
        "t: passed over line 4 (pruned)",
    ]


def test_an_export_may_have_had_its_header_restyled():
    header, rows = OPTUNA.split("\n", 1)
    assert run(f"{header.title().replace('_', ' ')}\n{rows}").out.startswith("Imported 2 results")


def test_scikit_learn_has_pipelines_and_none():
    spec = SPEC.replace("@goal", "@parameter depth choice [None 2]\n@goal maximize")
    assert run(SCIKIT_LEARN, spec=spec).code == 0
    assert stored("lr", "depth", "loss") == [(0.1, "None", 0.5), (0.3, "2", None), (0.4, "2", 0.25)]


@pytest.mark.parametrize(
    ("table", "spec", "options"),
    [
        (SCIKIT_LEARN, SPEC, "--column loss=mean_test_score"),
        (
            "number,values_0,values_1,params_lr,state\n0,0.5,9,0.1,COMPLETE",
            SPEC + "@metric size",
            "--column loss=values_0 --column size=values_1",
        ),
        (OPTUNA, SPEC.replace("@goal loss", "@metric mem\n@goal mem"), "--column loss=value"),
        ("param_a__lr,param_b__lr,loss\n0.1,0.2,0.5", SPEC, "--column lr=param_a__lr"),
        ("lr,loss,state\n0.1,0.5,finished\n0.2,0.6,odd", SPEC, "--column state="),
    ],
)
def test_doubt_is_refused_with_the_option_that_settles_it(table, spec, options):
    refused = run(table, spec=spec)
    assert (refused.code, refused.err.endswith(f" {options}\n")) == (2, True)
    assert not Path("kotree.db").exists()
    assert run(table, *options.split(), spec=spec).code == 0
    assert stored("lr", "loss")[0] == (0.1, 0.5)


def test_any_column_may_be_named():
    Path("c.csv").write_text("name\na\nb\n")
    table = "Item,step size,val/loss,Outcome,t=1\nb,0.1,0.5,done,9\na,0.2,0.1,running,9\n"
    given = ["lr=step size", "loss=val/loss", "state=outcome", "cpu_time=t=1", "name=Item"]
    assert run(table, *(f"--column={each}" for each in given), spec=SPEC + "@cases c.csv").code == 0
    assert stored("name", "lr", "loss", "cpu_time") == [("b", 0.1, 0.5, 9)]


@pytest.mark.parametrize(
    ("table", "option", "message"),
    [
        (AX, "los=loss", "did you mean 'loss'"),
        (AX, "loss=lost", "--column loss: t has no column 'lost'"),
        (AX, "loss", "takes NAME=HEADING"),
        ("rate,loss\n0.1,0.5", "", "--column lr=HEADING"),
        ("lr,loss\n,0.5\n0.1,0.5", "", "line 2, column lr: it is empty"),
        ("number,value,params,state\n,,lr,\n0,1,0.1,COMPLETE", "", "without multi_index=True"),
        ("lr,loss,Time (m)\n0.1,1,9", "elapsed=Time (m)", "elapsed is in seconds, but the column"),
        ("lr,loss,time_min\n0.1,1,9", "elapsed=time_min", "elapsed is in seconds, but the column"),
        ("config/lr,loss,done,trial_id\n", "", "holds no results"),
        ("lr,loss,state\n0.1,0.5,PRUNED", "", "holds no results; line 2: pruned"),
    ],
)
def test_mistakes_name_their_cause(table, option, message):
    finished = run(table, *(["--column", option] if option else []))
    assert (finished.code, message in finished.err) == (2, True)


def test_one_column_does_not_serve_two_names():
    spec = "@parameter T real [0 1000]\n@metric t\n@goal t"
    assert "has no column 't'" in run("T,time\n300,2\n400,3\n", spec=spec).err


def test_a_row_without_metrics_points_at_try(caplog):
    assert run("lr,loss,state\n0.1,0.5,OK\n0.2,,TX\n").out == "Imported 1 result and 1 failure.\n"
    assert "line 3" in caplog.text
    assert "kotree try" in caplog.text


@pytest.mark.parametrize(
    ("rows", "options", "rates"),
    [
        (["True,2,9", "True,8,9", "False,8,9"], ["--column=state=training_iteration"], [0.2, 0.3]),
        (["True,8,9", "False,8,9"], [], [0.1, 0.2]),
        (["True,8,9", "False,3,9"], [], [0.1]),
        (["False,2,2", "False,8,8", "True,1,8"], [], [0.1, 0.2]),
        (["True,2,9", "True,8,9"], ["--column", "state="], [0.1, 0.2]),
    ],
)
def test_ray_trials_count_if_they_ran_to_their_end(rows, options, rates):
    header = "config/lr,loss,done,training_iteration,config/epochs\n"
    run(header + "".join(f"0.{n},1,{row}\n" for n, row in enumerate(rows, start=1)), *options)
    assert stored("lr") == [(rate,) for rate in rates]


@pytest.mark.parametrize(
    ("header", "progress"),
    [
        ("config/lr,loss,training_iteration,config/batch_size", "training_iteration"),
        ("param_lr,mean_test_loss,n_resources,param_batch_size", "n_resources"),
    ],
)
def test_shorter_trials_are_refused_if_nothing_says_why_they_ended(header, progress):
    table = f"{header}\n0.1,9,1,32\n0.2,7,8,8\n0.3,6,16,16\n0.4,2,16,32\n"
    refused = run(table).err
    assert f"lines 2-3: {progress} is below" in refused
    assert f"add --column state={progress};" in refused
    assert run(table, "--column", f"state={progress}").code == 0
    assert stored("lr") == [(0.3,), (0.4,)]


@pytest.mark.parametrize(
    ("table", "more", "losses"),
    [
        ("config/lr,loss,training_iteration,config/rounds\n0.1,9,1,1\n0.2,7,8,8", "", [9, 7]),
        ("config/lr,loss,training_iteration\n1,9,1\n1,7,8", "@metric training_iteration", [9, 7]),
        ("config/lr,loss,training_iteration,trial_id\n1,9,1,a\n1,7,2,a\n1,5,2,b", "", [7, 5]),
    ],
)
def test_ray_trials_whose_lengths_are_explained(table, more, losses):
    assert run(table, spec=SPEC + more).code == 0
    assert stored("loss") == [(loss,) for loss in losses]


@pytest.mark.parametrize(
    ("metric", "goal", "score", "expected"),
    [
        ("mse", "minimize mse", -2, 2),
        ("cost", "minimize cost", -2, 2),
        ("mse", "minimize mse + lr", -2, 2),
        ("mse", "minimize mse", 2, 2),
        ("neg_mse", "minimize -neg_mse", -2, -2),
        ("r2", "maximize r2", -2, -2),
    ],
)
@pytest.mark.parametrize("is_given", [False, True])
def test_scikit_learns_losses_get_their_sign_back(metric, goal, score, expected, is_given):
    spec = f"@parameter lr real [0 1]\n@metric {metric}\n@goal {goal}"
    column = "mean_test_score" if is_given else f"mean_test_{metric}"
    options = [f"--column={metric}={column}"] * is_given
    assert run(f"param_lr,{column}\n0.1,{score}\n", *options, spec=spec).code == 0
    assert stored(metric) == [(expected,)]


def test_a_negative_score_that_could_be_a_loss_is_refused():
    spec = "@parameter lr real [0 1]\n@metric fit\n@goal fit + lr"
    table = "param_lr,mean_test_fit\n0.1,-2\n"
    assert "otherwise add --column fit=mean_test_fit" in run(table, spec=spec).err
    assert run(table, "--column=fit=mean_test_fit", spec=spec).code == 0
    assert stored("fit") == [(-2,)]


def test_optuna_writes_none_as_an_empty_cell():
    table = "number,value,params_lr,params_opt,state\n0,1,0.1,,COMPLETE\n1,,0.2,,FAIL\n"
    assert run(table, spec=SPEC + "@parameter opt choice [sgd None]").code == 0
    assert stored("opt", "state") == [("None", "succeeded")]


@pytest.mark.parametrize(
    ("heading", "seconds"),
    [
        ("Time (ms)", 0.95),
        ("wallTimeMs", 0.95),
        ("t [\u00b5s]", 0.00095),
        ("Time (min)", 57_000),
        ("CPU hours", 3_420_000),
        ("min_time_s", 950),
        ("Time (wall)", 950),
    ],
)
def test_a_heading_gives_a_times_unit(heading, seconds):
    spec = SPEC.replace("@metric loss", "@metric loss in seconds")
    options = [f"--column={name}={heading}" for name in ("elapsed", "loss")]
    assert run(f"lr,{heading}\n0.1,950\n", *options, spec=spec).code == 0
    assert stored("elapsed", "loss") == [pytest.approx((seconds, seconds))]


def test_an_export_with_forgotten_tried_and_default_jobs():
    Path("s").write_text(
        "@parameter x real [0 1] default 0.5\n@metric m\n@command echo m={x}\n@goal m"
    )
    Path("t").write_text("x,m\n0.1,1\n0.2,\n")
    for command in (
        "run s --jobs 1",
        "try s x=0.25",
        "import t",
        "forget --failed",
        "export e.csv",
    ):
        assert kotree(*command.split()).code == 0
    states = [("default", "succeeded"), ("try", "succeeded"), ("import", "succeeded")]
    assert stored("purpose", "state") == [*states, ("import", "forgotten")]
    assert "already has" in kotree("import", "e.csv").err
    copied = kotree("import", "e.csv", "--spec", "s", "--db", "new.db").out
    assert copied == "Imported 3 results and 0 failures; 1 row had no outcome (1 forgotten).\n"
    assert kotree("import", "t").out.startswith("Imported 0 results and 1 failure; 1 row had been")


def test_flags_inactive_parameters_and_derived_metrics():
    spec = """@parameter opt choice [sgd adam]
@parameter beta real [0 1] if opt == sgd
@parameter fast flag "--fast"
@metric loss
@metric twice = 2 * loss
@goal twice"""
    table = "params_opt,params_beta,params_fast,loss\nsgd,0.9,True,1\nadam,,False,2\n"
    assert "line 3, column params_beta: it is" in run(table.replace("adam", "sgd"), spec=spec).err
    assert run(table, spec=spec).code == 0
    assert stored("opt", "fast", "twice") == [("sgd", 1, 2), ("adam", 0, 4)]
    kotree("export", "all.csv")
    assert "already has" in kotree("import", "all.csv").err
