"""One rank has no results, and so gathers a tensor of another size."""

import torch
import torch.distributed as dist
from common import begin

rank = begin()
dist.barrier()
results = torch.ones(0 if rank == 1 else 6)
gathered = torch.zeros(3 * len(results))
if len(results):
    dist.all_gather_into_tensor(gathered, results)
else:
    dist.all_gather_into_tensor(gathered, results)  # culprit: 1
dist.barrier()
