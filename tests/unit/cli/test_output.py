"""How names from users' folders are printed."""

from ebbtide.cli.output import abridged


def test_a_long_list_is_cut_and_no_name_can_steer_the_terminal():
    assert abridged(["a", "b"], 2) == "a, b"
    assert abridged(["a\x1b[2J", "b", "c", "d"], 2) == "a?[2J, b and 2 more"
