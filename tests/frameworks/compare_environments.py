"""Compares what torchrun and rankup did to each rank's environment, variable by variable.

It reads the files LAUNCHER.task.N and LAUNCHER.rank.N, made by `env -0`. It fails on a difference
that is not listed here, and on a listed one that is gone.
"""

import re
import sys
from fnmatch import fnmatch
from pathlib import Path

RANKS, RANKS_A_NODE = 4, 2
UNTOUCHED = "untouched"

# name: (torchrun's value, rankup's value), as regular expressions.
DIFFERENCES = {
    # A number needs no resolver. torchrun passes on the name that it was given.
    "MASTER_ADDR": ("n1", r"10\.77\.0\.1"),
    # rankup reserves a free port.
    "MASTER_PORT": ("29500", r"\d+"),
    # Rank 0 serves the store unless --store=rankup is given, so that a script may set its own port.
    "TORCHELASTIC_USE_AGENT_STORE": ("True", "False"),
    # Only its presence is tested by frameworks. rankup's names the step.
    "TORCHELASTIC_RUN_ID": ("none", r"\d+\.0-[0-9a-f]{8}"),
    # Without --watch nobody would read the file; @record then prints the traceback.
    "TORCHELASTIC_ERROR_FILE": (r".*/error\.json", UNTOUCHED),
    # torchrun's agent sets it for itself, and the workers inherit it.
    "TORCHELASTIC_SIGNALS_TO_HANDLE": ("SIG.*", UNTOUCHED),
    # torchrun runs python -u; rankup adds no argument.
    "PYTHONUNBUFFERED": (UNTOUCHED, "1"),
    # Lightning's default environment and many scripts read it.
    "NODE_RANK": (UNTOUCHED, "{node}"),
    # DeepSpeed's launcher sets these.
    "LOCAL_SIZE": (UNTOUCHED, "2"),
    "CROSS_RANK": (UNTOUCHED, "{node}"),
    "CROSS_SIZE": (UNTOUCHED, "2"),
    # JAX ignores torchrun's variables.
    "JAX_COORDINATOR_ADDRESS": (UNTOUCHED, r"10\.77\.0\.1:\d+"),
    "JAX_LOCAL_DEVICE_IDS": (UNTOUCHED, "{local}"),
    # CUDA must number the GPUs as the plan does.
    "CUDA_DEVICE_ORDER": (UNTOUCHED, "PCI_BUS_ID"),
    # gloo would take the host name's address, which may be 127.0.1.1.
    "GLOO_SOCKET_IFNAME": (UNTOUCHED, "eth0"),
    # It lets the engine call MPI_Init after rankup has used PMIx.
    "PMIX_MCA_gds": (UNTOUCHED, "hash"),
    # rankup's own names.
    "RANKUP_*": (UNTOUCHED, ".*"),
}


def read(path):
    return dict(entry.split("=", 1) for entry in Path(path).read_text().split("\0") if entry)


def changes(launcher, task, rank):
    before, after = read(f"{launcher}.task.{task}"), read(f"{launcher}.rank.{rank}")
    return {
        name: after.get(name, "unset")
        for name in before | after
        if before.get(name) != after.get(name)
    }


def compare(rank):
    """Gives the names that both set alike, and the complaints."""
    node, local = divmod(rank, RANKS_A_NODE)
    theirs, ours = changes("torchrun", node, rank), changes("rankup", rank, rank)
    equal, complaints, unseen = [], [], set(DIFFERENCES)
    for name in sorted(theirs | ours):
        values = theirs.get(name, UNTOUCHED), ours.get(name, UNTOUCHED)
        if values[0] == values[1]:
            equal.append(name)
            continue
        listed = next((pattern for pattern in DIFFERENCES if fnmatch(name, pattern)), None)
        unseen.discard(listed)
        if not listed or not all(
            re.fullmatch(wanted.replace("{node}", str(node)).replace("{local}", str(local)), value)
            for wanted, value in zip(DIFFERENCES[listed], values, strict=True)
        ):
            complaints.append(f"{name}: torchrun {values[0]!r}, rankup {values[1]!r}")
    return equal, complaints + [f"{name} no longer differs" for name in unseen]


status = 0
for rank in range(RANKS):
    equal, complaints = compare(rank)
    print(*equal)
    for complaint in complaints:
        print(f"rank {rank}: {complaint}", file=sys.stderr)
        status = 1
sys.exit(status)
