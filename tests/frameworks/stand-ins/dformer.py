"""A stand-in for DFormer's utils/train.py; see common.py. A run trains one more epoch."""

import argparse
import os
import sys
import time
from pathlib import Path

import torch.distributed as dist
from common import finish, require, select

parser = argparse.ArgumentParser()
parser.add_argument("--config", required=True)
parser.add_argument("--gpus", type=int, default=2)
parser.add_argument("-c", "--continue", dest="checkpoint", type=Path)
parser.add_argument("--local_rank", "--local-rank", help="ignored")
parser.add_argument("-p", "--port", help="ignored")
arguments = parser.parse_args()
require(os.getcwd() in sys.path, "the repository's root is not on PYTHONPATH")
require(not arguments.checkpoint or arguments.checkpoint.is_file(), "--continue names no file")

local_rank, world_size = int(os.environ["LOCAL_RANK"]), int(os.environ.get("WORLD_SIZE", 1))
_, dataset, model = arguments.config.split(".")
if dataset == "SUNRGBD":
    require(arguments.gpus >= world_size, "the validation batch, --gpus / WORLD_SIZE, is empty")
gpu = select([local_rank])
if world_size > 1:
    os.environ["MASTER_ADDR"] = "127.0.0.1"
    dist.init_process_group("gloo")

epoch = int(arguments.checkpoint.read_text()) + 1 if arguments.checkpoint else 1
if local_rank == 0:
    folder = Path("checkpoints", f"{dataset}_{model}_{time.strftime('%Y%m%d-%H%M%S')}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"epoch-{epoch}_miou_50.0.pth").write_text(str(epoch))
finish(f"gpu {gpu} epoch {epoch}")
