"""A script for torchrun --max-restarts, whose rank 1 fails in the first attempt."""

import os

import torch
import torch.distributed as dist
from task import say
from torch.distributed.elastic.multiprocessing.errors import record


@record
def main():
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    if attempt == "0" and rank == 1:
        raise RuntimeError(f"rank {rank} gives up")
    total = torch.tensor(rank + 1)
    dist.all_reduce(total)
    say(
        f"attempt {attempt} of {os.environ['TORCHELASTIC_MAX_RESTARTS']},"
        f" rank {rank}/{dist.get_world_size()}, sum {total}"
    )
    dist.destroy_process_group()


main()
