"""`gate`."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from dispatcher.cli.commands.explain import as_text, explain_failed_gate
from dispatcher.cli.commands.results import analysis_of, check_output, report, write_report
from dispatcher.cli.launching import announce, attend
from dispatcher.cli.output import show, tell, tell_wrapped
from dispatcher.cli.parameters import Hosts, Json, check_can_write, with_hosts
from dispatcher.config import LoadedExperiment, load_experiment
from dispatcher.config.commands import of_an_option
from dispatcher.config.repository import AXIS, WORKING_TREE
from dispatcher.errors import ConfigError, UsageError
from dispatcher.reporting.stored.loading import load_run_data
from dispatcher.revisions.between import find_or_refuse
from dispatcher.revisions.clones import clone_around, default_branch
from dispatcher.revisions.git import Repository
from dispatcher.revisions.suites import KINDS, Found, find_suite, gate_keys
from dispatcher.revisions.working_tree import working_tree
from dispatcher.run.remove import remove
from dispatcher.run.start import Launch, Options, start
from dispatcher.store import registry
from dispatcher.wording import counted
from measurer.shared.tasks import digest_of

_FAILED = 4
_MOST_FUNCTIONS = 5

Base = Annotated[
    str | None,
    typer.Option(metavar="REV", help="The branch that the change is for. Default: the default one"),
]
Suite = Annotated[
    str | None, typer.Option(metavar="KIND", help=f"One of {', '.join(KINDS)}, if it has several.")
]


def gate(
    base: Base = None,
    suite: Suite = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only these benchmarks. Repeatable.")
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="T", help="The smallest slowdown that fails. Default: 5%")
    ] = None,
    max_trials: Annotated[
        str | None, typer.Option(metavar="N", help="The most values of a benchmark. Default: 500")
    ] = None,
    hosts: Hosts = None,
    no_explain: Annotated[
        bool, typer.Option("--no-explain", help="Do not profile the worst regression.")
    ] = False,
    json: Json = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Also write a report, as `report`."),
    ] = None,
) -> None:
    """Check that the changes in this repository make none of its benchmarks worse."""
    check_output(output, json)
    if output:
        check_can_write(output)
    repository = clone_around(Path.cwd(), os.environ)
    found, name = find_suite(repository, suite), _name_of(repository)
    base = base or default_branch(repository, os.environ)
    baseline = _baseline(repository, base)
    options: dict[str, object] = {"only": only, "threshold": threshold, "max_trials": max_trials}
    loaded = _load(gate_keys(repository, found.kind, baseline), name, options, hosts)
    _check_for_changes(repository, base, baseline)
    _tell_what_was_found(found, base if baseline == base else f"its merge base with {base}")
    # Only the last run is kept, for `logs` and `report`. A run that was killed is set aside.
    if earlier := registry.find(name):
        with contextlib.suppress(UsageError):
            remove(earlier)
    launch = start(loaded, Options(restart=True), tell)
    announce(launch)
    with contextlib.redirect_stdout(sys.stderr if json else sys.stdout):
        exit_status = attend(launch, has_file=False)
        _advise_on_builds(launch)
        explains = exit_status == _FAILED and not no_explain
        if explanation := explain_failed_gate(launch.backend.entry) if explains else None:
            show(f"\n{as_text(explanation, _MOST_FUNCTIONS)}")
    if json:
        report(name, json=True)
    elif output:
        write_report(analysis_of(launch.backend.entry, has_file=False), output, explanation)
    sys.exit(exit_status)


def _baseline(repository: Repository, base: str) -> str:
    """The merge base, under the plain name of `base` if that is the same commit."""
    own, merge_base = find_or_refuse(repository, "--base", base), f"{base}...HEAD"
    if "..." in base:
        return base
    shared = repository.find(merge_base)
    return base if shared and shared.commit == own.commit else merge_base


def _name_of(repository: Repository) -> str:
    """Each clone has a name of its own, so that its gate can run beside that of another."""
    folder = re.sub(r"[^A-Za-z0-9]+", "-", os.path.basename(repository.address))[:30]
    return f"gate-{folder}-{digest_of(repository.address)[:4]}"


def _load(
    keys: dict[str, object], name: str, options: dict[str, object], hosts: str | None
) -> LoadedExperiment:
    given = {key: value for key, value in options.items() if value is not None}
    try:
        loaded = load_experiment(keys | given, name=name, overrides=with_hosts(None, hosts))
    except ConfigError as error:
        raise ConfigError([of_an_option(each, given) for each in error.problems]) from None
    for warning in loaded.warnings:
        tell(f"warning: {warning}")
    return loaded


def _tell_what_was_found(found: Found, baseline: str) -> None:
    if found.files:
        more = f" and {counted(len(found.files) - 1, 'more file')}" if found.files[1:] else ""
        tell_wrapped(f"Found a {found.kind} suite in {found.files[0]}{more}.")
    tell_wrapped(f"Comparing the working tree with {baseline}.")


def _check_for_changes(repository: Repository, base: str, baseline: str) -> None:
    merge_base = repository.find(baseline)
    if merge_base and merge_base.commit == working_tree(repository).commit:
        raise UsageError(
            f"there is nothing to check: no file has changed, and HEAD is already in {base}\n"
            "  -> to check the last commit, pass `--base HEAD~1`; or name a release, as in "
            "`--base v1.2.0`"
        )


def _advise_on_builds(launch: Launch) -> None:
    data = load_run_data(launch.manifest, launch.backend.entry.open(), "", with_rows=False)
    failed = {build.params[AXIS] for build in data.builds if build.reason}
    logs = f"`dispatcher logs {launch.backend.entry.name} --failed` has the whole log"
    # A build that has a product can only have failed because of `only`.
    if failed and all(build.product_bytes for build in data.builds):
        side = "the working tree" if WORKING_TREE in failed else "the base"
        tell(
            f"\nerror: --only matches no benchmark of {side}\n"
            "  -> name one that both revisions have, or use a glob, as in `--only '*Parse*'`"
        )
    elif len(failed) > 1:
        tell(
            f"\nerror: neither revision could be built; {logs}\n"
            "  -> install what is missing or, if the project needs a build of its own, run "
            "`dispatcher init gate` and add `build` to that file"
        )
    elif WORKING_TREE in failed:
        tell(
            f"\nerror: the working tree could not be built, but its base could; {logs}\n"
            "  -> mend the change; note that the build gets no file that git ignores"
        )
    elif failed:
        tell(
            f"\nerror: the base could not be built, so there is nothing to compare with; {logs}\n"
            "  -> choose a revision that builds and has benchmarks, with --base"
        )
