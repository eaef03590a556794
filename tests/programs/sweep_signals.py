"""sweep_signals.py SEED OPTION...: signals `rankup OPTION... sleep` all through its start-up.

Each start must end by its signal, long before --grace would see to that, blame no rank, and
leave no process.
"""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT]
MOMENTS = 24
RANKUP = ["rankup", "-q", "--nccl=off", "--grace=10m", *sys.argv[2:]]


def time_start_up():
    began = time.monotonic()
    with subprocess.Popen([*RANKUP, "echo"], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        ready = time.monotonic()
        job.communicate()
    return ready - began


def await_children(pid, count):
    """The windows between two forks are too short for a clock to hit."""
    deadline = time.monotonic() + 0.2
    children = Path(f"/proc/{pid}/task/{pid}/children")
    while len(children.read_text().split()) < count and time.monotonic() < deadline:
        pass


def interrupt(children, delay, number, send):
    """Gives what went wrong, if anything."""
    job = subprocess.Popen([*RANKUP, "sleep", "600"], stderr=subprocess.PIPE, process_group=0)
    await_children(job.pid, children)
    time.sleep(delay)
    send(job.pid, number)
    case = f"{number.name} by {send.__name__} after {children} forks and {delay * 1000:.1f} ms"
    try:
        # Every process of the job holds stderr.
        said = job.communicate(timeout=15)[1].decode()
    except subprocess.TimeoutExpired:
        os.killpg(job.pid, signal.SIGKILL)
        return f"{case}: the job runs on"
    ended = job.returncode == -number or (number == signal.SIGQUIT and job.returncode == 131)
    if not ended or "the job failed" in said:
        return f"{case}: status {job.returncode}, and {said}"
    return None


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
for ending in SIGNALS:
    signal.signal(ending, signal.SIG_DFL)
dice = random.Random(int(sys.argv[1]))
with ThreadPoolExecutor(4) as pool:
    window = 1.2 * max(pool.map(lambda _: time_start_up(), range(4)))
    moments = [(0, window * (step + dice.random()) / MOMENTS) for step in range(MOMENTS)]
    moments += [(children, 0) for children in (1, 2, 3) for _ in SIGNALS]
    runs = [
        pool.submit(interrupt, *moment, SIGNALS[nth % 4], os.kill if nth % 5 == 4 else os.killpg)
        for nth, moment in enumerate(moments)
    ]
faults = [run.result() for run in runs if run.result()]
print("\n".join(faults) or f"{len(runs)} starts ended")
sys.exit(bool(faults))
