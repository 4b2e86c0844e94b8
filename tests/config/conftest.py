import textwrap

import pytest

from dispatcher.config import load_experiment
from dispatcher.errors import ConfigError


@pytest.fixture
def write(tmp_path):
    def write(content, name="experiment.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def load(write):
    return lambda content, *overrides, **options: load_experiment(
        write(content), overrides=overrides, **options
    )


@pytest.fixture
def read(load):
    """The experiment of a file that is about other keys than `command`."""
    return lambda content, *overrides, **options: (
        load(content, "command=true", *overrides, **options).experiment
    )


@pytest.fixture
def problems(load, tmp_path):
    """Each problem as one line, without the file's path."""

    def problems(content, *overrides, **options):
        with pytest.raises(ConfigError) as raised:
            load(content, *overrides, **options)
        assert all(each.where and each.problem and each.remedy for each in raised.value.problems)
        lines = [f"{each.where}: {each.problem} -> {each.remedy}" for each in raised.value.problems]
        return [line.removeprefix(f"{tmp_path}/experiment.yaml:").strip() for line in lines]

    return problems


@pytest.fixture
def problem(problems):
    """The only problem of a file that is about other keys than `command`."""

    def problem(content, *overrides, **options):
        [only] = problems(content, "command=true", *overrides, **options)
        return only

    return problem
