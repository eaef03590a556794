"""A collective stands under `if rank == 0`.

Of the kind of https://github.com/tier4/Diffusion-Planner/pull/256
"""

import torch
import torch.distributed as dist
from common import begin

rank = begin()
for step in range(6):
    dist.all_reduce(torch.ones(4))
    if rank == 0 and step == 3:
        dist.barrier()  # culprit: 0
