"""With tensor- and data-parallel groups, most ranks wait for one that only waits too. Ranks: 4"""

import queue

import torch
import torch.distributed as dist
from common import begin

rank = begin()
tensor_groups = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])]
data_groups = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])]
for step in range(6):
    if rank == 3 and step == 3:
        queue.Queue().get()  # culprit: 3
    dist.all_reduce(torch.ones(4), group=tensor_groups[rank // 2])
    if rank % 2 == 0:
        dist.all_reduce(torch.ones(4), group=data_groups[0])
