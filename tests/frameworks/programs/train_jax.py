"""JAX, which is told nothing about the job."""

import jax
import numpy
from task import LEARNING_RATE, NUMBERS, STEPS, say

jax.distributed.initialize()
rank, world_size = jax.process_index(), jax.process_count()
mesh = jax.sharding.Mesh(jax.devices(), "data")
numbers = jax.make_array_from_process_local_data(
    jax.NamedSharding(mesh, jax.P("data")), numpy.array(NUMBERS[rank::world_size])
)
gradient = jax.jit(jax.grad(lambda weight, batch: ((weight - batch) ** 2).mean()))
weight = 0.0
for _ in range(STEPS):
    weight -= LEARNING_RATE * float(gradient(weight, numbers))
gpus = jax.config.read("jax_cuda_visible_devices")
say(f"rank {rank}/{world_size} gpus {gpus} weight {weight:g}")
