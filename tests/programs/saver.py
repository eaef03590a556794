"""Rank 0 saves as its arguments say, until the file `go` exists. Rank 1 fails once it has begun.

saver.py STYLE PATH [FINAL-PATH]. The file `saved` tells that the save was finished.
"""

import os
import sys
import time
from pathlib import Path

style, path = sys.argv[1], Path(sys.argv[2])


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def write_slowly(path):
    with path.open("wb", buffering=0) as file:
        file.write(b"begun")
        Path("begun").touch()
        await_file("go")
        file.write(b", and whole")


if os.environ["RANK"] != "0":
    await_file("begun")
    sys.exit(3)
path.parent.mkdir(parents=True, exist_ok=True)
if style == "child" and os.fork():
    time.sleep(600)
if style == "gaps":
    while not os.path.exists("go"):
        path.with_name(f"shard-{time.time_ns()}").write_text("whole")
        Path("begun").touch()
        time.sleep(0.1)
else:
    write_slowly(path)
if len(sys.argv) > 3:
    time.sleep(0.3)
    Path("saved").touch()
    os.rename(*sys.argv[-2:])
elif style == "more":
    time.sleep(0.3)
    path.with_name("optimizer.pt").write_text("whole")
    Path("saved").touch()
time.sleep(600)
