"""Injects one fault into each of many watched jobs, and checks how each ends.

Run it as root in a throw-away cluster of three nodes and two networks. The jobs meet on eth1, so
that a cut leaves Slurm's own network alone. Every twelve faults hold each kind at each time once.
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
from pathlib import Path

RANKS = 6
KINDS = ["rank", "watcher", "keeper", "link"]
TIMES = ["start-up", "mid-run", "restart"]
DEADLINE = 90

# An engine ends well only once `finish` exists, and leaves a child in a session of its own.
ENGINE = """setsid sleep 600 & echo $$ >engine.$RANK; touch up.%{attempt}.$RANK
until [ -e finish ]; do [ -e fail.%{attempt}.$RANK ] && exit 3; sleep 0.1; done
touch finished.%{attempt}.$RANK"""
TASK = 'echo $$ >watcher.$SLURM_PROCID; exec "$@"'
JOB = [
    *f"srun -N3 --ntasks-per-node={RANKS // 3}".split(),
    *("sh", "-c", TASK, "sh"),
    *["rankup", "--interface=eth1", "--start-timeout=6", "--link-timeout=2", "--grace=1"],
    *["--restarts=2", "--store=rankup", "--loopback", "--report=r.json", "sh", "-c", ENGINE],
]


def wait_for(condition, seconds=DEADLINE):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def processes_of(folder):
    """Gives (pid, name, node) for each living process that has the job's mark."""
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            env = (entry / "environ").read_bytes().split(b"\0")
            if f"CAMPAIGN={folder}".encode() in env:
                node = [v[16:].decode() for v in env if v.startswith(b"SLURMD_NODENAME=")]
                yield int(entry.name), (entry / "comm").read_text().strip(), "".join(node)
        except OSError:
            continue


def all_up(folder, attempt):
    return len(list(folder.glob(f"up.{attempt}.*"))) == RANKS


def kill(pid):
    try:
        os.kill(pid, signal.SIGKILL)
    except ProcessLookupError:
        return False
    return True


def read_pid(path):
    wait_for(lambda: path.exists() and path.read_text().strip())
    return int(path.read_text())


def set_link(node, state):
    subprocess.run(["ip", "link", "set", f"{node}-1", state], check=True)


def inject(folder, kind, rank):
    node = f"n{rank * 3 // RANKS + 1}"
    if kind == "link":
        set_link(node, "down")
    elif kind == "keeper":

        def kill_keeper():
            return [kill(p) for p, *rest in processes_of(folder) if rest == ["rankup-keeper", node]]

        wait_for(kill_keeper)
    elif kind == "watcher" or not (folder / f"engine.{rank}").exists():
        kill(read_pid(folder / f"watcher.{rank}"))
        return "watcher"
    elif not kill(read_pid(folder / f"engine.{rank}")):
        return "nothing"
    return kind


def run_one(folder, kind, when, chance):
    """Gives what was wrong, or None."""
    rank, other, delay = chance.randrange(RANKS), chance.randrange(RANKS), chance.random()
    with open(folder / "err", "w") as err:
        env = os.environ | {"CAMPAIGN": str(folder)}
        job = subprocess.Popen(JOB, cwd=folder, env=env, stdin=subprocess.DEVNULL, stderr=err)
    if when == "start-up":
        read_pid(folder / f"watcher.{rank}")
        time.sleep(0.08 * delay**2)
    elif not wait_for(lambda: all_up(folder, 0)):
        return "the job did not start"
    if when == "restart":
        (folder / f"fail.0.{other}").touch()
        time.sleep(0.15 * delay)
    hit = inject(folder, kind, rank)
    # Only a rank's death can be got over. All else must end the job without the engines' help.
    if hit in ("rank", "nothing"):
        wait_for(lambda: all_up(folder, 1) or all_up(folder, 2) or job.poll() is not None)
        (folder / "finish").touch()
    ended = wait_for(lambda: job.poll() is not None)
    for node in ("n1", "n2", "n3"):
        set_link(node, "up")
    if not ended:
        job.kill()
        return "it hung"
    if not wait_for(lambda: not list(processes_of(folder)), 10):
        return f"it left {list(processes_of(folder))}"
    return judge(folder, hit, when, job.returncode)


def judge(folder, hit, when, status):
    path = folder / "r.json"
    report = json.loads(path.read_text()) if path.exists() else {"status": "absent"}
    if hit in ("rank", "nothing"):
        finished = len(list(folder.glob(f"finished.{len(report.get('attempts', [])) - 1}.*")))
        if (status, report["status"], finished) != (0, "ok", RANKS):
            return f"a restart gave {status}, {report['status']} and {finished} finished ranks"
    elif status == 0 or report["status"] != "failed":
        return f"a fault gave status {status}, and the report says {report['status']}"
    elif "rankup:" not in (folder / "err").read_text().replace("rankup: n1 rank 0: starting", ""):
        return "rankup said nothing"
    elif when == "mid-run" and report["reason"] != "node_lost":
        return f"the reason is {report['reason']}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, help="run this fault of the campaign alone")
    parser.add_argument("--mpi", default="pmix", help="srun's option")
    arguments = parser.parse_args()
    JOB.insert(1, f"--mpi={arguments.mpi}")
    cases = itertools.cycle(itertools.product(TIMES, KINDS))
    wrong = 0
    for number, (when, kind) in zip(range(arguments.faults), cases, strict=False):
        if arguments.only not in (None, number):
            continue
        with tempfile.TemporaryDirectory() as name:
            folder, began = Path(name), time.monotonic()
            problem = run_one(folder, kind, when, random.Random(f"{arguments.seed} {number}"))
            took = time.monotonic() - began
            print(f"{number:3} {kind} at {when}: {problem or 'fine'} ({took:.1f} s)", flush=True)
            if problem:
                wrong += 1
                print((folder / "err").read_text(), flush=True)
                subprocess.run(["scancel", "--signal=KILL", "--full", "--partition=all"])
            wait_for(lambda: not subprocess.check_output(["squeue", "--noheader"]))
    print(f"{arguments.faults} faults, {wrong} wrong")
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main())
