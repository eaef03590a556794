"""Joins the job on gloo, and prints its variables and the sum of every rank's token + rank."""

import argparse
import os
import socket

import torch
import torch.distributed as dist

parser = argparse.ArgumentParser()
parser.add_argument("--token", type=int, default=0)
parser.add_argument("--own-port", help="overwrite MASTER_PORT, as some scripts do")
parser.add_argument("--url", help="an init_method")
arguments = parser.parse_args()

env = os.environ
if arguments.own_port:
    env["MASTER_PORT"] = arguments.own_port
if arguments.url:
    dist.init_process_group(
        "gloo", arguments.url, rank=int(env["RANK"]), world_size=int(env["WORLD_SIZE"])
    )
else:
    dist.init_process_group("gloo")
total = torch.tensor([arguments.token + dist.get_rank()])
dist.all_reduce(total)
line = (
    f"{socket.gethostname()} rank {dist.get_rank()}/{dist.get_world_size()}"
    f" local {env['LOCAL_RANK']}/{env['LOCAL_WORLD_SIZE']}"
    f" node {env['GROUP_RANK']}/{env['GROUP_WORLD_SIZE']}"
    f" master {env['MASTER_ADDR']} sum {total.item()}\n"
)
os.write(1, line.encode())
dist.destroy_process_group()
