"""Puts back what a release stored, and compares with what it printed."""

import json
from datetime import datetime
from pathlib import Path

import pytest
import requests

from tests.support.cli import dispatcher, results, status
from tests.support.waiting import wait_until

MADE_IN = "/srv/fixtures/home"
PROJECT = "lab-project"
INTERNAL_FIELDS = {"format", "launch", "control", "stale_at"}


class Release:
    def __init__(self, folder):
        self.folder = Path(__file__).parent / folder

    def restore(self, home, *paths):
        """Copy small files of DISPATCHER_HOME, with the paths in them moved to `home`."""
        for path in paths:
            text = (self.folder / "home" / path).read_text()
            (home / path).parent.mkdir(exist_ok=True)
            (home / path).write_text(text.replace(MADE_IN, str(home)))

    def restore_names(self, home, *names):
        self.restore(home, *(f"names/{name}.json" for name in names))

    def replay(self, cloud, file):
        with requests.Session() as session:
            session.trust_env = False
            for call in json.loads((self.folder / "project" / file).read_text()):
                url = cloud.endpoint + call["path"]
                reply = session.post(url, params=call["query"], json=call["body"], timeout=60)
                assert reply.ok, reply.text
                if call["method"].startswith("compute."):
                    scope = "global" if "/global/" in call["path"] else "zones/us-central1-a"
                    operations = (
                        f"{cloud.endpoint}/compute/v1/projects/{PROJECT}/{scope}/operations"
                    )
                    done = session.post(
                        f"{operations}/{reply.json()['name']}/wait", timeout=60
                    ).json()
                    assert (done["status"], done.get("error")) == ("DONE", None)

    def printed(self, name, file):
        return (self.folder / "printed" / name / file).read_text()

    def rows(self, name):
        return [json.loads(line) for line in self.printed(name, "results.jsonl").splitlines()]

    def assert_status_and_rows(self, name):
        released = json.loads(self.printed(name, "status.json"))
        assert_keeps(
            status(name), {key: released[key] for key in released.keys() - INTERNAL_FIELDS}
        )
        assert_keeps(results(name), self.rows(name))


def assert_keeps(found, released, where="$"):
    """A later release may add fields, and may neither drop nor change one."""
    if isinstance(released, dict):
        assert found.keys() >= released.keys(), where
        for key, value in released.items():
            assert_keeps(found[key], value, f"{where}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), where
        for index, value in enumerate(released):
            assert_keeps(found[index], value, f"{where}[{index}]")
    elif isinstance(released, float):
        # The last digit of a statistic may differ between builds of scipy.
        assert found == pytest.approx(released, rel=1e-14, abs=0), where
    else:
        assert (found, type(found)) == (released, type(released)), where


def by_trial(rows):
    found = {row["trial"]: row for row in rows}
    assert len(found) == len(rows), "a trial has two rows"
    return found


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def schedules():
    listed = json.loads(dispatcher("schedule", "list", "--json").stdout)
    return {schedule["name"]: schedule for schedule in listed}


def run_next_night(cloud, schedule):
    before = cloud.inventory()
    due_at = datetime.fromisoformat(schedules()[schedule]["next_at"])
    cloud.advance_clock(due_at.timestamp() - 60 - cloud.now(), deliver=False)
    cloud.advance_clock(61)
    wait_until(cloud.vms, what="the schedule's VM")
    wait_until(lambda: cloud.inventory() == before, 120, what="the run to remove all that it made")
