"""Loses nodes of many jobs under rankup-failover, or harms their standbys, and checks each end.

Run it as root in a throw-away cluster of five nodes. Each job has enough spares.
"""

import argparse
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from campaign import processes_of, wait_for

LOSE_NODE = Path(__file__).parents[1] / "lose-node"
RANKS = 4
WAYS = ["kill", "cut", "power", "blackhole", "down"]
TIMES = ["a standby", "mid-run", "a swap", "start-up"]

ENGINE = """
import decimal, os, socket, subprocess, sys, time
attempt, rank = os.environ["TORCHELASTIC_RESTART_COUNT"], os.environ["RANK"]
subprocess.Popen(["setsid", "sleep", "600"])
open(f"up.{attempt}.{rank}", "w").write(socket.gethostname())
while not os.path.exists(f"finish.{attempt}"):
    if os.path.exists(f"fail.{attempt}.{rank}"):
        sys.exit(3)
    print(attempt, file=open("writes", "a"))
    time.sleep(0.1)
open(f"finished.{attempt}.{rank}", "w")
"""
SCRIPT = """#!/bin/sh
#SBATCH --nodes=5 --ntasks-per-node=2 --no-kill --output=err
echo >begun
rankup-failover --spare-nodes 3 srun --mpi={} rankup --nccl=off --link-timeout=4 --grace=1 \\
    --restarts=1 --standby --report=r.json python3 engine.py
echo $? >status
"""


def read(path):
    return path.read_text().strip() if path.exists() else ""


def find_sound_attempt(folder, lost, earliest=0):
    """The number of one whose ranks are all up, and on none of the lost nodes."""
    for attempt in range(earliest, 10):
        hosts = [read(folder / f"up.{attempt}.{rank}") for rank in range(RANKS)]
        if all(hosts) and not set(hosts) & set(lost):
            return attempt
    return None


def list_standbys(folder):
    for pid, name, _ in processes_of(folder):
        with suppress(OSError):
            if name.startswith("python") and read(Path(f"/proc/{pid}/oom_score_adj")) == "1000":
                yield pid


def harm_standby(folder, chance):
    """At any time from its start to its taking over."""
    wait_for(lambda: list(list_standbys(folder)))
    time.sleep(chance.random())
    victim, number = chance.choice(list(list_standbys(folder))), chance.randrange(3)
    fail = (folder / f"fail.0.{chance.randrange(RANKS)}").touch
    if chance.randrange(2):
        fail()
        time.sleep(0.2 * chance.random())
    # Once it is an engine, its death is a failure like any other, and may cost a node.
    was_standby = victim in list_standbys(folder)
    if was_standby:
        os.kill(victim, [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM][number])
    fail()


def inject(folder, way, when, chance, lost):
    def lose(how, node):
        lost.append(node)
        subprocess.run([LOSE_NODE, how, node], check=True)

    if when == "start-up":
        wait_for((folder / "begun").exists)
        time.sleep(0.6 * chance.random())
    else:
        wait_for(lambda: find_sound_attempt(folder, []) is not None)
    if when == "a standby":
        harm_standby(folder, chance)
        return
    first, other = chance.sample(["n2", "n3"], 2)
    lose(way, first)
    if when == "a swap":
        if chance.randrange(3):
            wait_for(lambda: "takes its place" in read(folder / "err"))
        time.sleep(0.6 * chance.random())
        lose(chance.choice(WAYS), chance.choice([other, "n4"]))


def judge(folder, attempt, lost):
    report = json.loads(read(folder / "r.json") or "{}")
    status, finished = read(folder / "status"), len(list(folder.glob(f"finished.{attempt}.*")))
    writes = [int(word) for word in read(folder / "writes").split()]
    dropped = [entry["host"] for entry in report.get("dropped_nodes", [])]
    if (status, report.get("status"), finished) != ("0", "ok", RANKS):
        return f"it gave {status}, {report.get('status')} and {finished} finished ranks"
    if [entry["attempt"] for entry in report["attempts"]] != list(range(attempt + 1)):
        return f"attempt {attempt} finished, and the report has {report['attempts']}"
    if writes != sorted(writes):
        return "an attempt wrote beside its successor"
    return None if sorted(dropped) == sorted(lost) else f"it dropped {dropped}, not {lost}"


def run_one(folder, way, when, chance, mpi, lost):
    """Gives what was wrong, or None."""
    (folder / "engine.py").write_text(ENGINE)
    (folder / "job.sh").write_text(SCRIPT.format(mpi))
    env = os.environ | {"CAMPAIGN": str(folder)}
    subprocess.run(["sbatch", "--quiet", "job.sh"], cwd=folder, env=env, check=True)
    inject(folder, way, when, chance, lost)
    earliest = int(when == "a standby")

    def find():
        return find_sound_attempt(folder, lost, earliest)

    wait_for(lambda: find() is not None or read(folder / "status"))
    attempt = find()
    (folder / f"finish.{attempt}").touch()
    if not wait_for(lambda: read(folder / "status")):
        return "it hung"

    def list_left():
        return [process for process in processes_of(folder) if process[2] not in lost]

    if not wait_for(lambda: not list_left(), 20):
        return f"it left {list_left()}"
    return judge(folder, attempt, lost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the number to begin with")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    cases = zip(itertools.count(), itertools.cycle(TIMES), itertools.cycle(WAYS), strict=False)
    wrong = 0
    for number, when, way in itertools.islice(
        cases, arguments.first, arguments.first + arguments.faults
    ):
        chance, lost = random.Random(f"{arguments.seed} {number}"), []
        with tempfile.TemporaryDirectory() as name:
            folder, began = Path(name), time.monotonic()
            problem = run_one(folder, way, when, chance, chance.choice(["pmix", "none"]), lost)
            took = time.monotonic() - began
            what = when if when == "a standby" else f"{way} at {when}"
            print(f"{number:3} {what}: {problem or 'fine'} ({took:.1f} s)", flush=True)
            if problem:
                wrong += 1
                print(lost, read(folder / "job.sh"), read(folder / "err"), sep="\n", flush=True)
            subprocess.run(["scancel", "--quiet", "--signal=KILL", "--full", "--partition=all"])
            for node in lost:
                subprocess.run([LOSE_NODE, "back", node], check=True)
            wait_for(lambda: subprocess.getoutput("sinfo --noheader --format=%t") == "idle")
    print(f"{arguments.faults} faults, {wrong} wrong")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main())
