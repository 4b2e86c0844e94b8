import subprocess
import sys

from measurer.processes.census import Census
from measurer.shared import procfs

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
