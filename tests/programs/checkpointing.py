"""Training that saves slowly, in one of four styles. It notes what it does in the file `events`."""

import argparse
import hashlib
import io
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS, EVERY, SAVE_SECONDS = 30, 5, 0.4

parser = argparse.ArgumentParser()
parser.add_argument("style", choices=["overwrite", "numbered", "rename", "folders"])
parser.add_argument("--resume", type=Path)
parser.add_argument("--heed", action="store_true", help="save and exit on USR1 or TERM")
arguments = parser.parse_args()
warned = []
for number in (signal.SIGUSR1, signal.SIGTERM) if arguments.heed else ():
    signal.signal(number, lambda *_: warned.append(True))
if arguments.style == "folders":
    import torch.distributed.checkpoint as dcp

    class SlowPlanner(dcp.DefaultSavePlanner):
        def resolve_data(self, write_item):
            time.sleep(SAVE_SECONDS)
            return super().resolve_data(write_item)


class SlowFile(io.FileIO):
    def write(self, data):
        time.sleep(SAVE_SECONDS / 20)
        return super().write(data)


def note(event):
    if rank == 0:
        with open("events", "a") as events:
            print(event, file=events)


def save():
    step = int(state["step"])
    note(f"saving {step}")
    if arguments.style == "folders":
        dcp.save(state, checkpoint_id=f"ckpt/step-{step}", planner=SlowPlanner())
    elif rank == 0:
        path = "ckpt/last.pt" if arguments.style == "overwrite" else f"ckpt/step-{step}.pt"
        draft = path + ".tmp" * (arguments.style == "rename")
        with SlowFile(draft, "w") as file:
            torch.save(state, file)
        os.rename(draft, path)
    note(f"saved {step}")


def train_one_step():
    state["step"] += 1
    generator = torch.Generator().manual_seed(100 * int(state["step"]) + rank)
    inputs = torch.randn(16, 8, generator=generator)
    gradient = inputs.T @ (inputs @ state["weights"] - inputs[:, 0]) / 16
    dist.all_reduce(gradient)
    state["weights"] -= 0.05 * gradient


def any_rank(holds):
    votes = torch.tensor(int(holds))
    dist.all_reduce(votes)
    return votes > 0


dist.init_process_group("gloo")
rank = dist.get_rank()
state = {"step": torch.tensor(0), "weights": torch.zeros(8)}
if arguments.resume and arguments.style == "folders":
    dcp.load(state, checkpoint_id=arguments.resume)
elif arguments.resume:
    state = torch.load(arguments.resume)
Path(f"pid.{rank}").write_text(str(os.getpid()))
dist.barrier()
note(f"started {int(state['step'])}")

# The run lasts until its fault has struck.
while state["step"] < STEPS or any_rank(not Path("struck").exists()):
    time.sleep(0.05)
    if any_rank(bool(warned)):
        save()
        break
    if state["step"] < STEPS:
        train_one_step()
        if state["step"] % EVERY == 0:
            save()
else:
    note("weights " + hashlib.sha256(repr(state["weights"].tolist()).encode()).hexdigest())
dist.destroy_process_group()
