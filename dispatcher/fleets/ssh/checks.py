"""What `doctor` finds on each host. It changes nothing there."""

import contextlib
import functools
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from dispatcher.config import Experiment, Host, sizes_in
from dispatcher.fleets.backend import Finding
from dispatcher.fleets.bundle.delivery import LinkClosed, probe
from dispatcher.fleets.bundle.facts import HostFacts, HostUnfit
from dispatcher.fleets.bundle.packing import bundle_for
from dispatcher.fleets.ssh import command
from dispatcher.wording import counted
from measurer.shared.cpu_lists import format_cpus, parse_cpus

_AT_ONCE = 16
_PATIENCE_S = 60.0
_BUSY_LOAD = 0.5  # for each CPU


def examine_hosts(experiment: Experiment) -> Iterator[tuple[str, Finding]]:
    command.require_ssh()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        found = pool.map(functools.partial(_examine, experiment), experiment.hosts)
        for host, findings in zip(experiment.hosts, found, strict=True):
            yield from ((host.host, finding) for finding in findings)


def _examine(experiment: Experiment, host: Host) -> list[Finding]:
    try:
        facts = _facts_of(experiment, host)
        bundle_for(facts.platform)
    except HostUnfit as error:
        text, _, remedy = str(error).partition("\n  -> ")
        return [Finding("problem", text, remedy)]
    return list(judge(experiment, host, facts))


def _facts_of(experiment: Experiment, host: Host) -> HostFacts:
    with tempfile.TemporaryFile() as log:
        ssh = command.start_ssh(host, experiment.ssh_options, log)
        assert ssh.stdout
        assert ssh.stdin
        timer = threading.Timer(_PATIENCE_S, os.killpg, (ssh.pid, signal.SIGKILL))
        timer.daemon = True
        timer.start()
        try:
            with contextlib.suppress(LinkClosed):
                return probe(ssh.stdout, ssh.stdin)
        finally:
            ssh.communicate()
            timer.cancel()
        log.seek(0)
        said = "\n  ".join(log.read().decode(errors="replace").strip().splitlines())
    remedy = f"make `ssh {host.host} true` work without a prompt"
    if ssh.returncode in (126, 127):
        remedy = "name its Python 3.11 or later, as in {host: NAME, python: /opt/bin/python3}"
    raise HostUnfit(f"{said or 'it did not answer'}\n  -> {remedy}")


def judge(experiment: Experiment, host: Host, facts: HostFacts) -> Iterator[Finding]:
    cpus = parse_cpus(host.cpus) if host.cpus else frozenset(facts.cores)
    cores = len({facts.cores[cpu] for cpu in cpus if cpu in facts.cores})
    widest = max(size.cores for size in sizes_in(experiment))
    if missing := cpus - facts.cores.keys():
        remedy = f"choose its `cpus` among {format_cpus(facts.cores)}"
        yield Finding("problem", f"CPU {format_cpus(missing)} is not available there", remedy)
    elif cores < widest:
        text = f"a trial needs {widest} physical cores, and it offers {cores}"
        yield Finding("problem", text, "lower runner_num_cpu_cores, or remove it from `hosts`")
    else:
        yield Finding("ok", f"{counted(cores, 'core')}; {facts.platform}")
    for folder in facts.unusable_folders:
        text = f"{folder} is full, cannot be written, or is mounted `noexec`"
        yield Finding("problem", text, "mend that, or remove the host from `hosts`")
    if experiment.instrument and not facts.has_valgrind:
        yield Finding("problem", "`instrument` needs valgrind", "install valgrind there")
    if facts.load > _BUSY_LOAD * len(facts.cores):
        text = f"its load is {facts.load:.1f} on {counted(len(facts.cores), 'CPU')}"
        yield Finding("warning", f"{text}, and other work disturbs timings", "see what runs there")
