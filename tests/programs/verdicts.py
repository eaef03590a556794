"""Runs one_fails.py on 2 x 4 ranks many times for each fate, and counts the right verdicts.

Run it in a throw-away cluster. The runs of a fate are the restarts of one job.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

FATES = ["raise", "raise-finally", "segfault", "kill", "stop"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=50)
parser.add_argument("--python", default=sys.executable, help="the one whose PyTorch is used")
parser.add_argument("--hang-timeout", default="15")
parser.add_argument("--fates", nargs="+", choices=FATES, default=FATES)
arguments = parser.parse_args()

wrong = 0
for fate in arguments.fates:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        options = [f"--restarts={arguments.runs - 1}", f"--report={report}", "--store=rankup"]
        if fate == "stop":
            options.append(f"--hang-timeout={arguments.hang_timeout}")
        program = [arguments.python, Path(__file__).with_name("one_fails.py"), fate]
        job = ["srun", "--mpi=pmix", "-N2", "--ntasks-per-node=4", "rankup", *options, *program]
        subprocess.run(job, stdin=subprocess.DEVNULL, capture_output=True)
        failures = [each["first_failure"] for each in json.loads(report.read_text())["attempts"]]
    others = [failure for failure in failures if failure["rank"] != 5]
    print(f"{fate}: rank 5 in {len(failures) - len(others)} of {arguments.runs}", flush=True)
    print(*others, sep="\n", end="\n" * bool(others))
    wrong += len(others) + arguments.runs - len(failures)
sys.exit(wrong > 0)
