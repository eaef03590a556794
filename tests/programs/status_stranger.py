"""Asks for the status of root's job on n1 as root, and as nobody. It needs a test cluster."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

job = sys.argv[1]
NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


def ask(who, before, path=os.environ["PATH"]):
    done = subprocess.run(
        [*before, "env", f"PATH={path}", folder / "rankup-status", job],
        capture_output=True,
        text=True,
    )
    print(f"{who}: {'told' if 'attempt' in done.stdout else 'not told'}", flush=True)
    return done.stderr


with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
    folder = Path(name)
    folder.chmod(0o755)
    shutil.copy(shutil.which("rankup-status"), folder)
    ask("its owner", [])
    assert "no watched job" in ask("another user", NOBODY)
    # This squeue lists the step for anyone.
    (folder / "squeue").write_text(f"#!/bin/sh\necho {job}.0 n1\n")
    (folder / "squeue").chmod(0o755)
    assert "it is another user's" in ask("another user who knows the port", NOBODY, name)
    ask("another user on its node", ["ip", "netns", "exec", "n1", *NOBODY])
