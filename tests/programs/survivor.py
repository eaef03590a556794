"""Training that saves each step. Attempt N waits for its end at step 3N + 3, if N < --waits."""

import argparse
import hashlib
import os
import socket
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--continue", dest="checkpoint")
parser.add_argument("--waits", type=int, default=0)
parser.add_argument("--ddp", action="store_true", help="with DDP and Adam, which import much more")
arguments = parser.parse_args()
was_imported = "torch" in sys.modules

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

dist.init_process_group("gloo")
rank, attempt = dist.get_rank(), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
torch.manual_seed(0)
model = torch.nn.Linear(8, 1)
parts = [model]
if arguments.ddp:
    model = torch.nn.parallel.DistributedDataParallel(model)
    parts.append(torch.optim.Adam(model.parameters()))
done = 0
if arguments.checkpoint:
    done, states = torch.load(arguments.checkpoint)
    for part, state in zip(parts, states, strict=True):
        part.load_state_dict(state)

for step in range(done + 1, 21):
    inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(100 * step + rank))
    model.zero_grad()
    (model(inputs) - inputs[:, :1]).square().mean().backward()
    if arguments.ddp:
        parts[1].step()
    else:
        for parameter in model.parameters():
            dist.all_reduce(parameter.grad)
            parameter.data -= 0.05 * parameter.grad
    if attempt < arguments.waits and step == 3 * attempt + 3:
        Path(f"pid.{rank}").write_text(str(os.getpid()))
        Path(f"up.{attempt}.{rank}").write_text(socket.gethostname() + "\n")
        while rank == 1:
            time.sleep(1)
        dist.barrier()
    if rank == 0:
        torch.save((step, [part.state_dict() for part in parts]), "saving")
        os.replace("saving", f"step-{step}")

if rank == 0:
    values = [parameter.tolist() for parameter in model.parameters()]
    print(hashlib.sha256(repr(values).encode()).hexdigest())
if was_imported:
    print(f"rank {rank} was a standby", file=sys.stderr)
dist.barrier()
os._exit(0)
