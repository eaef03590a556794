"""A stand-in for the train.py of PICK and of MASTER; see common.py.

Without distribution it ends as MASTER does. PICK fails there, after its training.
"""

import argparse
import json
from pathlib import Path

import torch.distributed as dist
from common import finish, require, select, visible_gpus

parser = argparse.ArgumentParser()
parser.add_argument("-c", "--config", type=Path, required=True)
parser.add_argument("-dist", "--distributed", default="true")
parser.add_argument("--local_rank", type=int, default=0)
parser.add_argument("--local_world_size", type=int, default=1)
arguments = parser.parse_args()
config = json.loads(arguments.config.read_text())
local_rank, workers = arguments.local_rank, arguments.local_world_size

# The real name ends in the time, to the second. This is the case where the nodes' times agree.
folder = Path(config["trainer"]["save_dir"], f"{config['run_id']}_0101_000000")
if local_rank == 0:
    folder.mkdir(parents=True)

if arguments.distributed == "true":
    require(len(visible_gpus()) >= workers, "there are fewer GPUs than processes on the node")
    block = len(visible_gpus()) // workers
    synced = config["trainer"]["sync_batch_norm"]
    require(block == 1 or not synced, "sync_batch_norm allows a process only one GPU")
    gpus = select(range(local_rank * block, (local_rank + 1) * block))
    dist.init_process_group("gloo", "env://")
else:
    require(workers == 1, "--local_world_size must be 1 without distribution")
    gpus = select([0]) if visible_gpus() else "none"
finish(f"gpus {gpus}" + (f" made {folder}" if local_rank == 0 else ""))
