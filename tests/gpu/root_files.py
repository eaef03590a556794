"""An engine that lists in files.json the open files of each rankup-nccl of its own job."""

import contextlib
import json
import os
from pathlib import Path

mark = b"GPU_TEST_JOB=" + os.environb[b"GPU_TEST_JOB"]
roots = []
for process in Path("/proc").glob("[0-9]*"):
    # Other processes come and go.
    with contextlib.suppress(OSError):
        is_root = (process / "comm").read_bytes() == b"rankup-nccl\n"
        if is_root and mark in (process / "environ").read_bytes().split(b"\0"):
            roots.append([os.readlink(fd) for fd in (process / "fd").iterdir()])
Path("files.json").write_text(json.dumps(roots))
