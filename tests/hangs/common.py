"""What all the scripts share."""

import torch.distributed as dist


def begin():
    dist.init_process_group("gloo")
    return dist.get_rank()
