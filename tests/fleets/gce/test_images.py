"""A run's images, when their tags move between its launches."""

import json

import pytest

from dispatcher.fleets.gce.preflight import preflight
from measurer.shared.recipe import PROTOCOL
from tests.fleets.gce.world import experiment_file, files_of, launch, prepared
from tests.support.cli import dispatcher, results
from tests.support.waiting import wait_until

OLDER = "sha256:" + "0" * 64


def pins(store):
    return json.loads(store.read("pins.json"))


def begin_with_an_older_image(store, **others):
    """The same as pushing the tag again, since the emulator's tags never move."""
    tag = pins(store)["worker_image"].partition("@")[0]
    older = pins(store) | {"worker_image": f"{tag}@{OLDER}", **others}
    store.write("pins.json", json.dumps(older).encode())


def test_a_resumed_run_keeps_its_image_and_says_so_until_restart(emulator, tmp_path):
    file = experiment_file(tmp_path, command="true", trials=2)
    assert "pushed again" not in dispatcher("run", file, "--here").stderr
    store = files_of(emulator)
    newest = pins(store)["worker_image"].partition("@")[2]
    begin_with_an_older_image(store)
    said = dispatcher("run", file, "--here", "--set", "trials=3").stderr
    assert f"keeps the image that it began with, {OLDER}" in said
    rows = results(store.url)
    assert [row["image_digest"] for row in rows] == [newest, newest, OLDER]
    assert len({row["host"] for row in rows}) > 1
    assert len({row["env_digest"] for row in rows} - {None}) == 1

    assert "pushed again" not in dispatcher("run", file, "--here", "--restart").stderr
    assert {row["image_digest"] for row in results(store.url)} == {newest}


def test_a_run_in_which_nothing_succeeded_takes_the_new_image(emulator, tmp_path):
    file = experiment_file(tmp_path, command="false")
    dispatcher("run", file, "--here", exit_status=1)
    store = files_of(emulator)
    newest = pins(store)["worker_image"]
    begin_with_an_older_image(store)
    said = dispatcher("run", file, "--here", "--retry-failed", exit_status=1).stderr
    assert "The run takes it, since the old one has no results" in said
    assert pins(store)["worker_image"] == newest


@pytest.mark.parametrize("has_vms", [True, False])
def test_both_images_are_kept_while_vms_may_be_running_them(records, open_fleet, tmp_path, has_vms):
    fleet = open_fleet()
    if has_vms:
        launch(fleet, 1)
        wait_until(records.vms)
    manifest, store = prepared(tmp_path)
    begin_with_an_older_image(store, os_image="older")
    blueprint = preflight(manifest, store).blueprint
    assert (blueprint.os_image == "older", OLDER in blueprint.worker_image) == (has_vms, has_vms)


def test_an_image_of_an_earlier_release_is_replaced_until_one_works(emulator, tmp_path):
    dispatcher("run", experiment_file(tmp_path, trials=1), "--here")
    store = files_of(emulator)
    newest = pins(store)["worker_image"]
    # The second time, the tag had not been pushed again when the launch before fixed it.
    for protocol in (PROTOCOL - 1, PROTOCOL):
        begin_with_an_older_image(store, os_image="older", protocol=protocol)
        blueprint = preflight(*prepared(tmp_path, trials=2)).blueprint
        assert (blueprint.worker_image, blueprint.os_image) == (newest, "older")
