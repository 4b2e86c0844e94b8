"""`delay.py SECONDS COMMAND...` runs a command, and delays its input and output by that long."""

import os
import queue
import subprocess
import sys
import threading
import time


def copy(source, target, delay_s):
    chunks = queue.SimpleQueue()

    def read():
        while True:
            chunk = source.read(1 << 16)
            chunks.put((time.monotonic() + delay_s, chunk))
            if not chunk:
                return

    threading.Thread(target=read, daemon=True).start()
    while True:
        due, chunk = chunks.get()
        time.sleep(max(0, due - time.monotonic()))
        try:
            if not chunk:
                return target.close()
            target.write(chunk)
            target.flush()
        except BrokenPipeError:
            return None


if __name__ == "__main__":
    delay_s = float(sys.argv[1])
    child = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    inward = (sys.stdin.buffer.raw, child.stdin, delay_s)
    threading.Thread(target=copy, args=inward, daemon=True).start()
    copy(child.stdout.raw, sys.stdout.buffer, delay_s)
    child.kill()
    os._exit(0)
