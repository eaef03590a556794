"""Runs one_fails.py on 2 x 4 ranks many times for each fate, and counts the right verdicts.

Run it as root in a throw-away cluster. The runs of a fate are the restarts of one job.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FATES = ["raise", "raise-finally", "segfault", "kill", "stop"]
HERE = Path(__file__).resolve().parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=50)
parser.add_argument("--fates", nargs="+", choices=FATES, default=FATES)
parser.add_argument("--no-preload", action="store_true", help="import PyTorch in each rank")
arguments = parser.parse_args()


def first_failures(python, fate, report):
    options = [f"--restarts={arguments.runs - 1}", f"--report={report}", "--store=rankup"]
    if fate == "stop":
        options.append(f"--hang-timeout={40 if arguments.no_preload else 2}")
    job = ["srun", "--mpi=pmix", "-N2", "--ntasks-per-node=4", "rankup", *options]
    subprocess.run([*job, *python, HERE / "one_fails.py", fate], capture_output=True)
    return [attempt["first_failure"] for attempt in json.loads(report.read_text())["attempts"]]


wrong = 0
with tempfile.TemporaryDirectory() as folder:
    python = [sys.executable]
    if not arguments.no_preload:
        path = Path(folder, "socket")
        # It ends with the cluster.
        server = [*python, HERE / "preloaded.py", "--serve", path]
        subprocess.Popen(server, env=os.environ | {"OMP_NUM_THREADS": "1"})
        deadline = time.monotonic() + 120
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        python += ["-S", HERE / "preloaded.py", path]
    for fate in arguments.fates:
        failures = first_failures(python, fate, Path(folder, "report.json"))
        others = [failure for failure in failures if failure["rank"] != 5]
        print(f"{fate}: rank 5 in {len(failures) - len(others)} of {arguments.runs}", flush=True)
        for failure in others:
            print(failure, flush=True)
        wrong += len(others) + arguments.runs - len(failures)
sys.exit(wrong > 0)
