"""Two ranks of plain PyTorch all-reduce in a loop. In the first attempt, rank 1 meets its fate.

Each rank that gets through prints its sum. The file fate.json gets the time of the fate.
"""

import argparse
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

# Importing PyTorch and starting CUDA take longer than the tests' --hang-timeout.
heart = subprocess.Popen(["sh", "-c", 'while touch "$RANKUP_HEARTBEAT_FILE"; do sleep 0.5; done'])

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

GIB = 2**30
FATED_STEP = 3
RANK = int(os.environ["RANK"])
ATTEMPT = int(os.environ["TORCHELASTIC_RESTART_COUNT"])


def bad_batch():
    raise ValueError("a bad batch")


def bad_index():
    table = torch.zeros(4, device=device)
    table[torch.tensor([4], device=device)].item()


FATES = {
    "sleep": lambda: time.sleep(3600),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "segfault": lambda: ctypes.string_at(0),
    "stop": lambda: os.kill(os.getpid(), signal.SIGSTOP),
    "raise": bad_batch,
    "leave": sys.exit,
    "bad-index": bad_index,
    "out-of-memory": lambda: torch.empty(2**20 * GIB, dtype=torch.uint8, device=device),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("device", type=torch.device)
parser.add_argument("fate", choices=FATES)
parser.add_argument("--timeout", type=int, required=True, help="the process group's, in seconds")
parser.add_argument("--destroy", action="store_true", help="destroy the group in a finally")
parser.add_argument("--outstay", action="store_true", help="rank 0 ignores TERM")
parser.add_argument("--hold", action="store_true", help="rank 1 holds most of the memory")
parser.add_argument("--record", action="store_true", help="save the flight recorder's counters")
arguments = parser.parse_args()
device = arguments.device
on_gpu = device.type == "cuda"


def hold_memory():
    """60 GiB of an H100 and 30 GiB pinned, or less of a smaller machine. In a rehearsal, MiB."""
    unit = GIB if on_gpu else 2**20
    host_total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    device_total = torch.cuda.mem_get_info()[1] if on_gpu else host_total
    on_device, pinned = min(60, int(0.8 * device_total / unit)), min(30, host_total // 3 // unit)
    held = [torch.ones(unit, dtype=torch.uint8, device=device) for _ in range(on_device)]
    held += [torch.empty(unit, dtype=torch.uint8, pin_memory=on_gpu) for _ in range(pinned)]
    print(f"holds {on_device * unit >> 20} MiB on {device}, and {pinned * unit >> 20} on the host")
    sys.stdout.flush()
    return held


def await_peer():
    """A slow start must not count against the group's short time-out."""
    Path(f"ready-{ATTEMPT}-{RANK}").touch()
    while not Path(f"ready-{ATTEMPT}-{1 - RANK}").exists():
        time.sleep(0.02)


def save_counters():
    c10d = torch._C._distributed_c10d
    if on_gpu and torch.__version__ < (2, 15):
        dump = c10d._dump_nccl_trace_json()
    else:
        dump = c10d._dump_fr_trace_json(backend="nccl2" if on_gpu else "gloo")
    Path(f"recorder-{RANK}.json").write_bytes(dump)


def meet_fate():
    heart.kill()
    # A step's work, by which rank 0's next heartbeat is later than rank 1's last.
    time.sleep(1)
    if arguments.record:
        threading.Timer(arguments.timeout / 5, save_counters).start()
    if RANK == 1:
        Path("fate.json").write_text(json.dumps(time.time()))
        FATES[arguments.fate]()


def train():
    for step in range(2 * FATED_STEP):
        if step == FATED_STEP and ATTEMPT == 0:
            meet_fate()
        os.utime(os.environ["RANKUP_HEARTBEAT_FILE"])
        number = torch.tensor(RANK + 1, device=device)
        dist.all_reduce(number)
        total = number.item()
    print("sum", total, flush=True)


if arguments.outstay and RANK == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
# It starts CUDA.
torch.zeros(1, device=device)
memory = hold_memory() if arguments.hold and RANK == 1 else None
await_peer()
dist.init_process_group(
    "nccl" if on_gpu else "gloo",
    timeout=timedelta(seconds=arguments.timeout),
    device_id=device if on_gpu else None,
)
try:
    train()
finally:
    if arguments.destroy or ATTEMPT > 0:
        dist.destroy_process_group()
