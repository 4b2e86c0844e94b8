"""The manual stays in step with the product."""

import re
from pathlib import Path

import pytest
import yaml

import dispatcher
from dispatcher.config import json_schema, load_experiment
from dispatcher.config.model import FORMS
from measurer.shared.results import Row
from tests.support.commands import commands

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCKS = [
    pytest.param(match[2], bool(match[1]), id=f"{page.name}-{number}")
    for page in PAGES
    for number, match in enumerate(
        re.finditer(r"^```yaml( title=fragment)?\n(.*?)^```", page.read_text(), re.M | re.S)
    )
]


def missing_from(page, words):
    text = (ROOT / "docs" / page).read_text()
    return [word for word in words if not re.search(rf"`[^`\n]*(?<![\w-]){word}(?![\w-])", text)]


@pytest.mark.parametrize(("text", "is_fragment"), BLOCKS)
def test_every_yaml_block_loads(text, is_fragment, tmp_path):
    if is_fragment:
        assert yaml.safe_load(text).keys() <= json_schema()["properties"].keys()
    else:
        (tmp_path / "block.yaml").write_text(text)
        assert load_experiment(tmp_path / "block.yaml").warnings == ()


def test_every_key_is_documented():
    assert missing_from("experiment-file.md", FORMS) == []


def test_every_command_flag_and_result_field_is_documented():
    words = [f"dispatcher {' '.join(path)}" for path in commands()]
    options = [option for command in commands().values() for option in command.params]
    words += [name for option in options for name in option.opts if name.startswith("-")]
    verbs = ("run", "pause", "resume", "spawn", "wait", "coverage")
    words += [f"measure-worker {verb}" for verb in verbs]
    assert missing_from("commands.md", [*words, *Row.__struct_fields__]) == []


def test_every_public_name_is_documented():
    members = [name for name in vars(dispatcher.Run) if not name.startswith("_")]
    assert missing_from("python.md", [*dispatcher.__all__, *members]) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_to_a_section_finds_it(page):
    for target, section in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text()):
        titles = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert section in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_file_that_the_architecture_names_exists():
    text = (ROOT / "docs" / "architecture.md").read_text()
    named = re.findall(r"`([\w/]+/\w+\.py)`", text)
    assert named
    assert [
        f for f in named if not ((ROOT / f).exists() or (ROOT / "dispatcher" / f).exists())
    ] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
