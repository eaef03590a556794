"""What one start sends, and how much work it is for rank 0's node. Run by `./dev bench traffic`.

It reads the interfaces' counters around a step of two ranks a node, and takes away what a step of
`true` sends. The bare client shows the part that is Slurm's own fence.
"""

import json
import os
import re
import tempfile
from pathlib import Path

from measure import run, step

NODES = int(os.environ["SLURM_JOB_NUM_NODES"])
BARE = f"{os.environ['RANKUP_BUILD']}/contrib/bench/bare_client"
# Only rank 0 is traced: its keeper's, and its own, system calls.
TRACED = '[ $SLURM_PROCID = 0 ] && exec strace -f -o "$0" rankup true; exec rankup true'


def counters(node: int) -> tuple[int, int]:
    """The bytes that a node has received, and the connections that it has accepted."""
    link = json.loads(run(["ip", "-n", f"n{node}", "-j", "-s", "link", "show", "eth0"]))
    rows = run(["ip", "netns", "exec", f"n{node}", "grep", "^Tcp:", "/proc/net/snmp"]).splitlines()
    tcp = dict(zip(rows[0].split(), rows[1].split(), strict=True))
    return link[0]["stats64"]["rx"]["bytes"], int(tcp["PassiveOpens"])


def traffic(*launcher: str) -> list[int]:
    before = [*counters(1), *counters(NODES)]
    run([*step(NODES, 2), *launcher, "true"])
    after = [*counters(1), *counters(NODES)]
    return [later - earlier for earlier, later in zip(before, after, strict=True)]


def count_system_calls() -> tuple[int, int]:
    """Of rank 0 with its threads, and of the keeper."""
    with tempfile.TemporaryDirectory() as folder:
        run([*step(NODES, 2), "sh", "-c", TRACED, f"{folder}/trace"])
        calls = re.findall(r"^(\d+) +(\w+\(.*)", Path(folder, "trace").read_text(), re.MULTILINE)
    keeper = next(pid for pid, call in calls if "rankup-keeper" in call)
    of_keeper = sum(pid == keeper for pid, _ in calls)
    return len(calls) - of_keeper, of_keeper


def main() -> None:
    traffic()
    nothing = traffic()
    print(f"\n{NODES} nodes, {2 * NODES} ranks")
    for name, launcher in (("bare PMIx client", BARE), ("rankup", "rankup")):
        added = [more - less for more, less in zip(traffic(launcher), nothing, strict=True)]
        print(
            f"  {name:18}the first node gets {added[0]:7} B on {added[1]:3} connections,"
            f" the last {added[2]:7} B on {added[3]}"
        )
    print("  system calls      rank 0 makes {}, its keeper {}".format(*count_system_calls()))


if __name__ == "__main__":
    main()
