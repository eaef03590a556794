"""The first stage of a pipeline receives from a stage that sends nothing.

Of the kind of https://github.com/deepspeedai/DeepSpeed/pull/5518
"""

import torch
import torch.distributed as dist
from common import begin

rank = begin()
if rank > 0:
    dist.recv(torch.ones(4), rank - 1)
if rank < 2:
    dist.send(torch.ones(4), rank + 1)
if rank == 0:
    dist.recv(torch.ones(4), 2)  # culprit: 0
dist.barrier()
