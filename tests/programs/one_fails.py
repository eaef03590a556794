"""All ranks reduce on gloo in a loop until one meets its fate, and the others lose their peers."""

import argparse
import ctypes
import os
import signal
import time
from datetime import timedelta

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("fate", choices=["raise", "raise-finally", "segfault", "kill", "stop", "stall"])
parser.add_argument("--timeout", type=float, default=1800, help="of the collectives, in seconds")
parser.add_argument("--rank", type=int, default=5)
arguments = parser.parse_args()


def train():
    dist.barrier()
    group = dist.new_group(timeout=timedelta(seconds=arguments.timeout))
    for step in range(1000):
        dist.all_reduce(torch.ones(4), group=group)
        if step == 3 and dist.get_rank() == arguments.rank:
            if arguments.fate == "segfault":
                ctypes.string_at(0)
            elif arguments.fate in ("kill", "stop"):
                os.kill(os.getpid(), signal.SIGKILL if arguments.fate == "kill" else signal.SIGSTOP)
            elif arguments.fate == "stall":
                time.sleep(600)
            raise ValueError("a bad batch")


os.utime(os.environ["RANKUP_HEARTBEAT_FILE"])
dist.init_process_group("gloo")
os.utime(os.environ["RANKUP_HEARTBEAT_FILE"])
try:
    train()
finally:
    if arguments.fate == "raise-finally":
        dist.destroy_process_group()
