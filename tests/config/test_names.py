import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dispatcher.config import load_experiment
from dispatcher.config.names import image_tag
from dispatcher.errors import ConfigError


@pytest.mark.parametrize(
    "name",
    ["2020-10-13", "2020-10-13-2", "a_name_of_37_characters_with_a_suffix", "v1.10", "010", "実験"],
)
def test_a_name_stays_as_typed(read, name):
    assert read(f"experiment: {name}").experiment == name


@pytest.mark.parametrize(
    "name", ["a/b", "..", ".hidden", "-rf", "a\nb", "a*", "x" * 101, "実" * 70]
)
def test_a_name_that_is_unsafe_as_a_folder_is_refused_with_the_rule(problem, name):
    assert re.match("--name experiment: the name .* at most 100 letters", problem("", name=name))


def test_the_option_beats_the_key_which_beats_the_stem(read):
    assert read("").experiment == "experiment"
    assert read("experiment: key").experiment == "key"
    assert read("experiment: key", name="null").experiment == "null"


def test_an_unsafe_stem_matters_only_when_it_is_the_name(write):
    path = write("command: x", "50%.yaml")
    with pytest.raises(ConfigError, match="taken from the file"):
        load_experiment(path)
    assert load_experiment(path, name="half").experiment.experiment == "half"


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.sets(
        st.text("aA_-. é", min_size=1, max_size=3)
        | st.text(st.characters(max_codepoint=0x2FF), min_size=1),
        min_size=2,
    )
)
def test_image_tags_are_valid_and_distinct(names):
    names |= {image_tag(name) for name in names}
    tags = {image_tag(name) for name in names}
    assert len(tags) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", tag) for tag in tags)


@pytest.mark.parametrize(
    "line", ["experiment: café", "repository: café", "env: {A: é}", "matrix: {v: [{name: é}]}"]
)
def test_text_that_the_locale_cannot_spell_is_refused(write, line):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    plan = [sys.executable, "-m", "dispatcher", "plan", write(f"command: x\n{line}")]
    done = subprocess.run(plan, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert f":2: {line.partition(':')[0]}: this locale cannot spell U+00E9" in done.stderr
