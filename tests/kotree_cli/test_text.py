from kotree_cli.text import aligned, digits_for, tabulated


def test_cells_are_shown_whole_and_as_they_are():
    rows = [("[red]x[/] :smile:", "y" * 300), ("a\x1b[2J\n", 1 / 3), ("empty", "")]
    assert tabulated(("name", "value"), rows).split("\n") == [
        "  name               value",
        "  [red]x[/] :smile:  " + "y" * 300,
        r"  a\x1b[2J\n         0.333333",
        "  empty",
    ]
    assert aligned([]) == ""


def test_a_wide_character_takes_two_columns():
    assert aligned([("能量", 1), ("e", 2)]) == "  能量  1\n  e     2"


def test_an_estimate_gets_as_many_digits_as_its_interval_needs():
    assert digits_for(0.999971, (0.999962, 0.99998)) == 6
    assert digits_for(1109.0, (900.0, 1300.0)) == 4
    assert digits_for(2.5, (2.5, 2.5), least=6) == digits_for(2.5, None, least=6) == 6
