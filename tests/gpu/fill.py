"""fill.py DEVICE COMMAND...: runs COMMAND while it holds all of the device's memory."""

import resource
import subprocess
import sys

import torch

device = sys.argv[1]
if device == "cpu":
    # A rehearsal only fills a limit of its own, with pages that it never touches.
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, resource.RLIM_INFINITY))
held, size = [], 1 << 30
while size >= 32 << 20:
    try:
        held.append(torch.empty(size, dtype=torch.uint8, device=device))
    except RuntimeError:
        size //= 2
print(f"holds {sum(map(len, held)) >> 20} MiB on {device}", flush=True)
sys.exit(subprocess.call(sys.argv[2:]))
