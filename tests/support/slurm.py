"""A real Slurm cluster for tests, which an ordinary user runs in namespaces of its own.

It has no authentication, so it exists only in a private network. The kernel ends all its processes
when the first one does, and that one waits for the end of its standard input.
"""

import contextlib
import functools
import os
import pwd
import shlex
import shutil
import subprocess

from tests.support.waiting import wait_until

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_CLIENTS = ("sbatch", "squeue", "scancel", "sinfo", "scontrol")
_USER = "slurm"

_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=100000
SlurmdParameters=config_overrides
ReturnToService=2
Licenses=one:1
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
NodeName=DEFAULT Sockets=1 CoresPerSocket=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002
NodeName=apart NodeHostname=localhost NodeAddr=127.0.0.1 Port=17003
PartitionName=main Nodes=n1,n2 Default=YES MaxTime=60
PartitionName=apart Nodes=apart
PartitionName=closed Nodes=n1 State=DOWN
"""

_BOOT = """\
ip link set lo up
ip address add 127.0.0.2/8 dev lo
ordinary='setpriv --ambient-caps=-all --inh-caps=-all'
$ordinary slurmctld -D -i >/dev/null 2>&1 &
for node in n1 n2; do $ordinary slurmd -D -N $node >/dev/null 2>&1 & done
unshare --mount sh -ec "mount -t tmpfs none unshared; exec $ordinary slurmd -D -N apart" \
    >/dev/null 2>&1 &
echo ready
read end
"""


def _unshare():
    user = pwd.getpwnam(_USER)
    mapping = [f"--map-user={user.pw_uid}", f"--map-group={user.pw_gid}", "--keep-caps"]
    return ["unshare", *mapping, "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]


@functools.cache
def why_no_slurm():
    tools = ("slurmctld", "slurmd", *_CLIENTS, "ip", "unshare", "nsenter", "setpriv")
    if missing := [tool for tool in tools if not shutil.which(tool, path=_PATH)]:
        return f"the test cluster needs {', '.join(missing)}"
    done = subprocess.run([*_unshare(), "true"], capture_output=True, text=True, check=False)
    return f"the test cluster needs namespaces: {done.stderr}" if done.returncode else None


class Cluster:
    """`enter` runs a command on its login node. The node `apart` cannot see `unshared`."""

    def __init__(self, folder, first):
        self.folder, self.unshared = folder, folder / "unshared"
        self.enter = ["nsenter", f"--target={first.pid}", "--user", "--net"]
        self.enter += ["--preserve-credentials", "env", f"SLURM_CONF={folder}/slurm.conf"]

    def run(self, *command):
        return subprocess.check_output([*self.enter, *command], text=True, env={"PATH": _PATH})

    def queue(self, field="%T"):
        return self.run("squeue", "--noheader", f"--format={field}").split()

    def clients(self):
        """A folder for PATH, through which this process reaches the cluster."""
        folder = self.folder / "bin"
        folder.mkdir(exist_ok=True)
        for name in _CLIENTS:
            command = shlex.join([*self.enter, shutil.which(name, path=_PATH)])
            (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / name).chmod(0o755)
        return folder


@contextlib.contextmanager
def running_cluster(folder):
    for name in ("state", "unshared"):
        (folder / name).mkdir()
    (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder, user=_USER))
    with subprocess.Popen(
        [*_unshare(), "sh", "-ec", _BOOT],
        cwd=folder,
        env={"PATH": _PATH, "SLURM_CONF": os.fspath(folder / "slurm.conf")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as first:
        assert first.stdout.readline() == b"ready\n"
        cluster = Cluster(folder, first)
        states = ("sinfo", "--noheader", "--Node", "--format=%T")
        wait_until(lambda: set(cluster.run(*states).split()) == {"idle"}, what="idle nodes")
        yield cluster
