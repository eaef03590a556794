"""The tests that need a GPU, as TAP. They use one GPU, this Python's PyTorch, and PACK, which
`./dev pack-gpu` makes."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import failures
import sums
from jobs import Bench, Machine

TESTS = sums.tests + failures.tests

# Tests mostly wait for a time-out, so this many run at once.
LANES = 3
# For all tests together, so that a machine that is hired for ten minutes gives a result.
SECONDS_ON_A_GPU = 560
SECONDS_TO_REHEARSE = 1800

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pack", type=Path, required=True)
parser.add_argument("--output", type=Path, required=True, help="gets a folder for each test")
mode = parser.add_mutually_exclusive_group()
mode.add_argument("--or-skip", action="store_true", help="skip, if there is no GPU")
mode.add_argument(
    "--rehearse", type=Path, metavar="BUILD", help="on gloo, and on the test doubles in BUILD"
)
parser.add_argument("names", nargs="*", metavar="TEST", help="only these")


def has_gpu():
    found = shutil.which("nvidia-smi") and subprocess.run(
        ["nvidia-smi", "-L"], capture_output=True, timeout=60
    )
    return bool(found) and found.stdout.startswith(b"GPU")


def run_test(machine, output, test):
    if test.gpu_only and not machine.is_real:
        os.write(1, f"ok - {test.name}: {test.title} # skip needs a GPU\n".encode())
        return True
    began, bench, passed = time.monotonic(), Bench(machine, output / test.name), True
    try:
        test.body(bench)
    except Exception:
        passed = False
        bench.note(f"{traceback.format_exc()}see {bench.folder}\n{bench.last_words()}")
    took = time.monotonic() - began
    lines = [f"{'ok' if passed else 'not ok'} - {test.name}: {test.title} in {took:.0f} s"]
    lines += [f"#   {line}" for note in bench.notes for line in note.splitlines()]
    result = "\n".join(lines) + "\n"
    (bench.folder / "result").write_text(result)
    os.write(1, result.encode())
    return passed


def main():
    arguments = parser.parse_args()
    tests = [test for test in TESTS if not arguments.names or test.name in arguments.names]
    if unknown := set(arguments.names) - {test.name for test in tests}:
        parser.error(f"no test '{min(unknown)}'; there are: {' '.join(t.name for t in TESTS)}")
    if not (arguments.pack / "bin/rankup").exists():
        parser.error(f"{arguments.pack} has no build; run ./dev pack-gpu, and carry it here")
    if not arguments.rehearse and not has_gpu():
        if not arguments.or_skip:
            parser.error("these tests need an NVIDIA GPU, and nvidia-smi finds none")
        print(*(f"ok - {test.name}: {test.title} # skip needs a GPU" for test in tests), sep="\n")
        return 0
    # The core of a process that holds a GPU would take longer than its test.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    seconds = SECONDS_TO_REHEARSE if arguments.rehearse else SECONDS_ON_A_GPU
    machine = Machine(arguments.pack, arguments.rehearse, seconds)
    run = partial(run_test, machine, arguments.output.resolve())
    with ThreadPoolExecutor(LANES) as lanes:
        results = list(lanes.map(run, [test for test in tests if not test.alone]))
    results += [run(test) for test in tests if test.alone]
    return 0 if all(results) else 1


sys.exit(main())
