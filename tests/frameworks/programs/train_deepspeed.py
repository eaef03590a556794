"""DeepSpeed with ZeRO stage 2, as written for its own launcher."""

import argparse
import os

import deepspeed
from task import NUMBERS, STEPS, say
from torch_task import Mean, optimizer_for, share, shown

# Without a GPU, DeepSpeed spends a minute compiling kernels that only a one-node job uses.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, default=-1)
arguments = parser.parse_args()

model = Mean()
config = {
    "train_batch_size": len(NUMBERS),
    "gradient_clipping": 0,
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 64, "allgather_bucket_size": 64},
    "zero_allow_untested_optimizer": True,
}
engine, *_ = deepspeed.initialize(arguments, model, optimizer_for(model), config=config)
for _ in range(STEPS):
    engine.backward(engine(share(engine.global_rank, engine.world_size)))
    engine.step()
say(
    f"rank {engine.global_rank}/{engine.world_size}"
    f" local {engine.local_rank}/{deepspeed.get_accelerator().device_count()}"
    f" node {os.environ['CROSS_RANK']}/{os.environ['CROSS_SIZE']} weight {shown(model.weight)}"
)
deepspeed.comm.destroy_process_group()
