import pytest

from dispatcher.cli.parameters import selection
from dispatcher.errors import UsageError

AXES = {"cc": ["gcc", "clang", "icc"], "flags": ["-DN=1", ""]}


def test_axes_must_all_match_and_one_that_is_repeated_may_have_either_value():
    chosen = selection(["cc=gcc", "cc=clang", "flags=-DN=1"], AXES)
    cells = [{"cc": cc, "flags": flags} for cc in AXES["cc"] for flags in AXES["flags"]]
    assert [cell["cc"] for cell in cells if chosen(cell)] == ["gcc", "clang"]
    assert selection(["flags="], AXES)({"cc": "gcc"})
    assert all(map(selection(None, AXES), cells))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gcc", "not AXIS=VALUE\n  -> the axes are cc and flags"),
        ("CC=gcc", "no axis 'CC'\n  -> the axes are cc and flags"),
        ("cc=gc", "cc has 'gcc', 'clang' and 'icc'"),
    ],
)
def test_a_wrong_one_is_refused_with_the_right_ones(text, said):
    with pytest.raises(UsageError, match=said):
        selection([text], AXES)
