"""Only one rank makes a new group.

Of the kind of https://github.com/cornstarch-org/Cornstarch/pull/76
"""

import torch.distributed as dist
from common import begin

rank = begin()
dist.barrier()
if rank == 1:
    dist.new_group([1, 2])  # culprit: 1
dist.barrier()
