"""One rank waits for a lock, while a thread in each keeps a progress bar going.

Of the kind of https://github.com/NVIDIA/nccl/issues/2353
"""

import threading
import time

import torch
import torch.distributed as dist
from common import begin


def show_progress():
    while True:
        print("still training")
        time.sleep(0.2)


threading.Thread(target=show_progress, daemon=True).start()
rank = begin()
lock = threading.Lock()
for step in range(6):
    if rank == 1 and step >= 2:
        lock.acquire()  # culprit: 1
    dist.all_reduce(torch.ones(4), async_op=True).wait()
