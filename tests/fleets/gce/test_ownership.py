import re

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from dispatcher.config import Experiment
from dispatcher.fleets.gce.cleanup.inventory import EVERY_SORT, _filter
from dispatcher.fleets.gce.machines.blueprint import Blueprint
from dispatcher.fleets.gce.ownership import Owner, VmSpec, mark_for, read_mark

NAMES = st.text(min_size=1, max_size=100) | st.text("aA0_-. é", min_size=1, max_size=4)
QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)
CLOUD_NAME = re.compile("[a-z]([-a-z0-9]{0,61}[a-z0-9])?")


def names_of(name):
    owner = Owner(name)
    spec = VmSpec(machine_type="n2d-standard-4", lane="fallback", spot=False, slots=2)
    blueprint = Blueprint(
        experiment=Experiment(experiment=name, cloud_project="p"),
        mark=mark_for(owner, "gs://bucket/x"),
        os_image="cos",
        worker_image="image",
        worker_account="a@b",
        dispatcher_account="a@b",
    )
    template, body = blueprint.template("us-central1-a", spec)
    return {
        template.name,
        blueprint.group_ref("us-central1-a", spec, 999).name,
        blueprint.firewall("default", owner.dispatcher_vm)[0].name,
        owner.dispatcher_vm,
        f"{owner.stem}-w{'x' * 16}",
        *body["properties"]["tags"]["items"],
    }


@QUICK
@given(NAMES, NAMES)
@example("my_exp", "my-exp")
@example("2020-10-13", "2020-10-13-2")
@example("x" * 99 + "a", "x" * 99 + "b")
def test_cloud_names_are_valid_and_distinct_for_distinct_experiments(one, other):
    assume(one != other)
    assert all(CLOUD_NAME.fullmatch(name) for name in names_of(one))
    assert not names_of(one) & names_of(other)
    assert Owner(one).id != Owner(other).id != Owner(other, is_schedule=True).id


@QUICK
@given(NAMES)
@example('x" OR labels.a:* OR name = ".*')
def test_a_name_adds_no_syntax_to_a_filter(name):
    for sort in EVERY_SORT:
        shapes = r'labels\.[-a-z]+ = "[0-9a-f]{16}"|name eq [-a-z0-9]+\.\*'
        assert re.fullmatch(shapes, _filter(Owner(name), sort))


def test_every_release_derives_the_same_names():
    assert Owner("2020-10-13").stem == "md-2020-10-13-50a8da4d428e15af"
    mark = read_mark('{"measure-dispatcher":7,"id":"50a8da4d428e15af","name":"2020-10-13","new":1}')
    assert (mark.version, mark.owner) == (7, Owner("2020-10-13"))


@pytest.mark.parametrize(
    "text", [None, "", "mine", "[]", '{"id":"1"}', '{"measure-dispatcher":1,"id":"1","name":"a"}']
)
def test_other_descriptions_are_no_marks(text):
    assert read_mark(text) is None


def test_the_longest_name_fits_a_scheduler_job():
    mark = mark_for(Owner("é" * 100, is_schedule=True), "gs://b/" + "x" * 600, 1e9, "launch")
    assert len(mark.short_text().encode()) <= 500
