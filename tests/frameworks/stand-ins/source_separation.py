"""A stand-in for torchaudio's examples/source_separation/train.py; see common.py."""

import argparse
import os
from pathlib import Path

import torch.distributed as dist
from common import finish, require, select, visible_gpus

parser = argparse.ArgumentParser()
parser.add_argument("--worker-id", type=int)
parser.add_argument("--num-workers", type=int, default=len(visible_gpus()) or 1)
parser.add_argument("--device-id", type=int)
parser.add_argument("--sync-protocol", default="env://")
parser.add_argument("rest", nargs=argparse.REMAINDER)
worker = parser.parse_args()
require(worker.worker_id is not None, "without --worker-id, every task starts workers of its own")

parser = argparse.ArgumentParser()
for option in "--dataset-dir", "--num-speakers", "--sample-rate":
    parser.add_argument(option, required=True)
parser.add_argument("--save-dir", type=Path, required=True)
parser.add_argument("--resume", type=Path)
parser.add_argument("--batch-size", type=int, default=16 // worker.num_workers)
model = parser.parse_args(worker.rest[1:] if worker.rest[:1] == ["--"] else worker.rest)
require(model.batch_size > 0, "the batch is empty")

gpu = "none"
if visible_gpus():
    require(worker.device_id is not None, "with CUDA, --device-id is needed")
    gpu = select([worker.device_id])
if worker.sync_protocol == "env://":
    os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
    os.environ.setdefault("MASTER_PORT", "29500")
else:
    require(worker.sync_protocol.startswith("file:///"), "the file needs an absolute path")
dist.init_process_group(
    "gloo", worker.sync_protocol, rank=worker.worker_id, world_size=worker.num_workers
)

initial_weights = model.save_dir / "initial"
if worker.worker_id == 0:
    model.save_dir.mkdir(exist_ok=True)
    initial_weights.touch()
dist.barrier()
require(initial_weights.exists(), "--save-dir is not shared")

# A resumed run begins with the checkpoint's own epoch, not the next.
epoch = int(model.resume.read_text()) if model.resume else 1
finish(f"gpu {gpu} epoch {epoch}")
