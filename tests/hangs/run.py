"""Runs each script of this folder on two nodes, and counts the runs that name its rank and line.

Run it in a throw-away cluster. The runs of a script are the restarts of one job.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = sorted({path.stem for path in HERE.glob("*.py")} - {"run", "common", "training"})

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=20)
parser.add_argument("--jobs", type=int, default=2, help="how many run at once")
parser.add_argument("--stall-timeout", default="4")
parser.add_argument("--verbose", action="store_true", help="show each script's first diagnosis")
parser.add_argument("names", nargs="*", default=NAMES)
arguments = parser.parse_args()


def is_right(attempt, rank, place):
    diagnosis = attempt["diagnosis"] or {"stacks": []}
    innermost = [stack["frames"][0] for stack in diagnosis["stacks"] if rank in stack["ranks"]]
    return (
        attempt["status"] == "hung"
        and attempt["first_failure"]["rank"] == diagnosis.get("culprit") == rank
        and any(frame.startswith(place) for frame in innermost)
        and place in diagnosis["message"]
    )


def count_wrong(name):
    source = (HERE / f"{name}.py").read_text()
    mark, size = re.search(r"# culprit: (\d+)", source), re.search(r"Ranks: (\d+)", source)
    line = source.count("\n", 0, mark.start()) + 1
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        job = ["srun", "--mpi=pmix", "-N2", f"-n{size[1] if size else 3}", "rankup", "--nccl=off"]
        job += [f"--stall-timeout={arguments.stall_timeout}", "--store=rankup"]
        job += [f"--restarts={arguments.runs - 1}", f"--report={report}", "--threads=1"]
        done = subprocess.run(
            [*job, "python", f"{name}.py"], cwd=HERE, capture_output=True, text=True
        )
        attempts = json.loads(report.read_text())["attempts"]
    wrong = [each for each in attempts if not is_right(each, int(mark[1]), f"{name}.py:{line} ")]
    first = attempts[0]["diagnosis"] or {"kind": "none", "certainty": "", "message": done.stderr}
    right = len(attempts) - len(wrong)
    lines = [
        f"{name}: right in {right} of {arguments.runs} ({first['kind']}, {first['certainty']})"
    ]
    lines += [first["message"]] * arguments.verbose + [json.dumps(each) for each in wrong[:2]]
    print("\n".join(lines), flush=True)
    return arguments.runs - right + (done.returncode != 124)


with ThreadPoolExecutor(arguments.jobs) as pool:
    sys.exit(sum(pool.map(count_wrong, arguments.names)) > 0)
