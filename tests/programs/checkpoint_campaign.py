"""Disturbs each of many training jobs once, and checks that none loses its work.

Run it as root with PyTorch's python. It starts a throw-away cluster that preempts. Every twenty
runs hold each fault with each style of saving once, and the first five hold each fault.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from campaign import wait_for

HERE = Path(__file__).resolve().parent
FAULTS = ["kill another rank", "warn", "preempt", "kill the writer", "suspend"]
PATTERNS = {
    "overwrite": "ckpt/last.pt",
    "folders": "ckpt/step-*",
    "rename": "ckpt/step-*",
    "numbered": "ckpt/step-*.pt",
}
SAVES_EVERY = 5
CHECKPOINT_TIMEOUT = 10
CLUSTER = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=low Nodes=ALL PriorityTier=1 GraceTime=60",
    "PartitionName=high Nodes=ALL PriorityTier=9",
]


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def read_events(folder):
    path = folder / "events"
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def submit(folder, style, heeds):
    (folder / "ckpt").mkdir(parents=True)
    line = (
        f"srun --mpi=pmix rankup --nccl off --restarts 3 --requeue-on USR1,TERM "
        f"--checkpoint-timeout {CHECKPOINT_TIMEOUT} --resume '{PATTERNS[style]}' "
        f"python '{HERE}/checkpointing.py' {style} --resume=%{{resume}} {'--heed' * heeds}"
    )
    options = ["-N2", "--exclusive", "--partition=low", "--open-mode=append", "--output=out"]
    return run("sbatch", "--parsable", f"--chdir={folder}", *options, "--wrap", line)


def strike(folder, job, fault, chance):
    if fault.startswith("kill"):
        os.kill(int((folder / f"pid.{int('another' in fault)}").read_text()), signal.SIGKILL)
    elif fault == "preempt":
        run("sbatch", "--partition=high", "--exclusive", "--output=/dev/null", "--wrap", "true")
        assert wait_for(lambda: "warned by SIGTERM" in (folder / "out").read_text())
    elif fault == "warn" or chance.random() < 0.7:
        run("scancel", "--signal=USR1", job)
    if fault == "suspend":
        run("scontrol", "suspend", job)
        time.sleep(CHECKPOINT_TIMEOUT + 3)
        run("scontrol", "resume", job)


def await_end(job):
    """Slurm would hold a requeued job for two minutes, and refuses it within the second."""
    is_released = False

    def has_ended():
        nonlocal is_released
        time.sleep(0.1)
        state = run("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")
        if state == "PENDING" and not is_released:
            run("scontrol", "update", f"JobId={job}", "StartTime=now+2")
            is_released = True
        return state in ("COMPLETED", "FAILED", "CANCELLED", "PREEMPTED")

    return wait_for(has_ended, 200)


def judge(events, style, fault, weights, said):
    """Gives what is wrong, or None."""
    starts = [index for index, event in enumerate(events) if event[0] == "started"]
    if (style, fault) == ("overwrite", "kill the writer") and "no earlier checkpoint" in said:
        return None if len(starts) == 1 else "it went on without its only checkpoint"
    if events[-1] != ["weights", weights]:
        return "it did not end with the weights of an undisturbed run"
    if len(starts) == 1:
        return None if fault == "suspend" and "warned" not in said else "the fault did not strike"
    begun = max(int(step) for kind, step in events[: starts[1]] if kind == "saving")
    # Each rank writes a part of a folder.
    may_lose_one = fault == "kill the writer" or (style == "folders" and fault.startswith("kill"))
    if int(events[starts[1]][1]) < begun - SAVES_EVERY * may_lose_one:
        return f"it resumed from step {events[starts[1]][1]}, and had begun to save {begun}"
    return None


def try_one(folder, style, fault, chance, weights):
    # Without a handler, rankup's TERM is as deadly as it can be.
    job = submit(folder, style, heeds=not fault.startswith("kill"))
    save = ["saving", str(SAVES_EVERY * chance.randint(2, 4))]
    assert wait_for(lambda: save in read_events(folder)), (folder / "out").read_text()
    time.sleep(chance.uniform(0, chance.choice([0.1, 0.3, 0.9])))
    in_save = read_events(folder)[-1][0] == "saving"
    strike(folder, job, fault, chance)
    (folder / "struck").touch()
    if not await_end(job):
        run("scancel", job)
        return in_save, "it did not end"
    return in_save, judge(read_events(folder), style, fault, weights, (folder / "out").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--first", type=int, default=0, help="the number of the first run")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.inside:
        cluster = [
            HERE.parent / "throwaway-cluster",
            "--as-root",
            *(f"--conf={c}" for c in CLUSTER),
        ]
        os.execv(cluster[0], [*cluster, sys.executable, *sys.argv, "--inside"])

    wrong = in_saves = 0
    with tempfile.TemporaryDirectory() as top:
        plain = Path(top, "plain")
        job = submit(plain, "rename", heeds=False)
        (plain / "struck").touch()
        await_end(job)
        kind, weights = read_events(plain)[-1]
        assert kind == "weights", (plain / "out").read_text()
        for number in range(arguments.first, arguments.first + arguments.runs):
            folder, fault = Path(top, str(number)), FAULTS[number % len(FAULTS)]
            style = list(PATTERNS)[number % len(PATTERNS)]
            chance = random.Random(f"{arguments.seed} {number}")
            in_save, problem = try_one(folder, style, fault, chance, weights)
            in_saves += in_save
            wrong += problem is not None
            print(f"{number}: {style}, {fault}{' in a save' * in_save}: {problem or 'right'}")
            if problem:
                print((folder / "out").read_text(), (folder / "events").read_text())
            sys.stdout.flush()
    print(f"{arguments.runs} runs, {in_saves} of them in a save, {wrong} wrong")
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
