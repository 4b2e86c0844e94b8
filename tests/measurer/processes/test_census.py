import os
import statistics
import subprocess
import sys

import pytest

from measurer.processes import procfs
from measurer.processes.census import Census
from tests.measurer.stand_in import trial

CROWD = """
import subprocess, sys, threading
threading.stack_size(1 << 16)
never = threading.Event()
def start_a_child():
    print(subprocess.Popen(["cat"]).pid, flush=True)
    never.wait()
for work in [never.wait] * int(sys.argv[1]) + [start_a_child]:
    threading.Thread(target=work, daemon=True).start()
sys.stdin.read()
"""

# Prints how many reads its keeper has made each time that it is seen to have made some.
COUNTING_CROWD = """
import os, threading, time
threading.stack_size(1 << 16)
for _ in range(2000):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
def reads():
    with open(f"/proc/{os.getppid()}/io") as file:
        return int(file.read().split("syscr:")[1].split()[0])
counts = [reads()]
while len(counts) < 6:
    time.sleep(0.02)
    if (now := reads()) != counts[-1]:
        counts.append(now)
print(*(after - before for before, after in zip(counts, counts[1:])))
"""


def test_watching_2000_threads_reads_as_few_files_as_watching_one(monkeypatch):
    reads, read = [], procfs._read
    monkeypatch.setattr(procfs, "_read", lambda path: reads.append(path) or read(path))
    counts = []
    for threads in (1, 2000):
        command = [sys.executable, "-c", CROWD, str(threads)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as crowd:
            child, census = int(crowd.stdout.readline()), Census()
            census.with_descendants([crowd.pid])
            reads.clear()
            assert census.with_descendants([crowd.pid]) == [crowd.pid, child]
            counts.append(sum(path.startswith((f"{crowd.pid}/", f"{child}/")) for path in reads))
    assert counts[1] <= counts[0]


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs a kernel that counts reads")
def test_a_keeper_that_weighs_2000_threads_does_not_ask_each(boss):
    boss.start(command=(sys.executable, "-c", COUNTING_CROWD), memory_bytes=2**32)
    outcome = boss.run(trial("a"))
    assert statistics.median(map(int, outcome.stdout.split())) < 500
