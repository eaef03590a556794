"""One rank has no results, gathers a tensor of another size, and gloo lets it go on.

Of the kind of https://github.com/NVIDIA/nccl/issues/1417
"""

import torch
import torch.distributed as dist
from common import begin

rank = begin()
dist.barrier()
results = torch.ones(0 if rank == 1 else 6)
gathered = torch.zeros(3 * len(results))
dist.all_gather_into_tensor(gathered, results)
dist.barrier()  # culprit: 1
