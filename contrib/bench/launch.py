"""rankup beside its peers on the throw-away cluster. `./dev bench` runs it in an allocation."""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import (
    cpu_seconds,
    interleave,
    marked_processes,
    run,
    show,
    start_marked,
    step,
    timed,
    wait_for,
)
from recovery import restart, standby_cost, swap

BARE = f"{os.environ['RANKUP_BUILD']}/contrib/bench/bare_client"
PORTS = iter(range(random.randrange(21000, 25000), 32000))

# What people write by hand, in place of a launcher.
WRAPPER = """export RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS LOCAL_RANK=$SLURM_LOCALID
export MASTER_ADDR=n1 MASTER_PORT=$0 OMP_NUM_THREADS=1; exec "$@" """

REDUCE = """
import os, time, torch, torch.distributed as dist
{}
dist.all_reduce(torch.ones(1))
os.write(1, b"%f " % time.time())
dist.barrier()
os._exit(0)
"""
PLAIN = REDUCE.format("dist.init_process_group('gloo')")
WORKER = REDUCE.format("import rankup; worker = rankup.worker(); worker.__enter__()")
IMPORT_ONLY = 'import os, time, torch.distributed; os.write(1, b"%f " % time.time()); os._exit(0)'


def torchrun(
    rendezvous: str, nodes: int, workers: int, *options: str, word: str = "torchrun"
) -> list[str]:
    port = next(PORTS)
    where = f"--rdzv-backend=c10d --rdzv-endpoint=n1:{port} --rdzv-id={port}"
    if rendezvous == "static":
        where = f"--master-addr=n1 --master-port={port} --node-rank=$SLURM_NODEID"
    line = f"exec {word} --nnodes={nodes} --nproc-per-node={workers} {where} --no-python"
    return [*step(nodes, 1), "sh", "-c", f'{line} {" ".join(options)} "$@"', "sh"]


def wrapper() -> list[str]:
    return [*step(2, 2), "sh", "-c", WRAPPER, str(next(PORTS))]


def added_time(rounds: int) -> dict[str, float]:
    quick = {
        "srun --mpi=pmix true": timed([*step(2, 2), "true"]),
        "rankup": timed([*step(2, 2), "rankup", "true"]),
        "wrapper": lambda: timed([*wrapper(), "true"])(),
    }
    slow = {
        "torchrun c10d": lambda: timed([*torchrun("c10d", 2, 2), "true"])(),
        "torchrun static": lambda: timed([*torchrun("static", 2, 2), "true"])(),
    }
    samples: dict[str, list[float]] = {}
    # A difference of milliseconds needs many more rounds than torchrun has time for.
    for _ in range(rounds):
        for name, values in (interleave(9, quick) | interleave(1, slow)).items():
            samples.setdefault(name, []).extend(values)
    medians = show("a step of `true`, 2 nodes x 2 ranks", samples)
    added = {name: value - medians["srun --mpi=pmix true"] for name, value in medians.items()}
    for name in ("torchrun c10d", "torchrun static"):
        ratio = added[name] / max(added["rankup"], 1e-4)
        print(f"  {name} adds {added[name]:.2f} s, {ratio:.0f} x rankup's {added['rankup']:.4f} s")
    return medians


def whole_step(rounds: int, nodes: int, per_node: int) -> dict[str, float]:
    launchers = {"bare PMIx client": [BARE], "rankup": ["rankup"], "srun alone": []}
    peers = {name: timed([*step(nodes, per_node), *way, "true"]) for name, way in launchers.items()}
    without = [*step(nodes, per_node), "--mpi=none"]
    peers["rankup, --mpi=none"] = timed([*without, "rankup", "true"])
    peers["srun alone, --mpi=none"] = timed([*without, "true"])
    title = f"a step of `true`, {nodes * per_node} ranks on {nodes} nodes"
    return show(title, interleave(rounds * (1 if nodes > 4 else 5), peers))


def first_reduce(rounds: int) -> dict[str, float]:
    def until_reduced(launch: Callable[[], list[str]], program: str) -> Callable[[], float]:
        def once() -> float:
            began = time.time()
            output = run([*launch(), sys.executable, "-c", program])
            return max(float(word) for word in output.split()) - began

        return once

    peers = {
        "wrapper": until_reduced(wrapper, PLAIN),
        "only `import torch`": until_reduced(lambda: step(2, 2), IMPORT_ONLY),
        "rankup": until_reduced(lambda: [*step(2, 2), "rankup"], PLAIN),
        "rankup --store=rankup": until_reduced(
            lambda: [*step(2, 2), "rankup", "--store=rankup"], PLAIN
        ),
        "rankup, rankup.worker()": until_reduced(lambda: [*step(2, 2), "rankup"], WORKER),
        "torchrun c10d": until_reduced(lambda: torchrun("c10d", 2, 2), PLAIN),
        "torchrun static": until_reduced(lambda: torchrun("static", 2, 2), PLAIN),
        "rankup-torchrun c10d": until_reduced(
            lambda: torchrun("c10d", 2, 2, word="rankup-torchrun"), PLAIN
        ),
        "rankup-torchrun static": until_reduced(
            lambda: torchrun("static", 2, 2, word="rankup-torchrun"), PLAIN
        ),
    }
    return show("from srun to the first all-reduce, 2 x 2", interleave(rounds, peers))


def all_asleep(mark: str) -> bool:
    return [name for _, name in marked_processes(mark)].count("sleep") == 8


WATCHED = ["--watch", "--hang-timeout=10m", "--tag"]


def memory_and_cpu(launch: list[str], idle_seconds: float) -> tuple[float, float]:
    """Of the launcher's own processes, in MiB and per cent, while eight engines sleep."""
    mark = str(time.time())
    job = start_marked([*launch, "sleep", str(idle_seconds + 5)], mark)
    wait_for(partial(all_asleep, mark))
    time.sleep(2)
    processes = [folder for folder, comm in marked_processes(mark) if comm != "sleep"]
    rollups = "".join((process / "smaps_rollup").read_text() for process in processes)
    sizes = [int(line.split()[1]) for line in rollups.splitlines() if line.startswith("Pss:")]
    before = sum(map(cpu_seconds, processes))
    time.sleep(idle_seconds)
    cpu = 100 * (sum(map(cpu_seconds, processes)) - before) / idle_seconds
    job.wait()
    return sum(sizes) / 1024, cpu


def footprint(idle_seconds: float) -> dict[str, float]:
    jobs = {
        "torchrun": torchrun("static", 1, 8),
        "rankup --watch": [*step(1, 8), "rankup", *WATCHED],
    }
    used = {name: memory_and_cpu(launch, idle_seconds) for name, launch in jobs.items()}
    show(
        f"CPU beside 8 ranks, over {idle_seconds:.0f} s", {k: [v[1]] for k, v in used.items()}, "%"
    )
    return show("memory beside 8 ranks (PSS)", {k: [v[0]] for k, v in used.items()}, "MiB")


NOTE_TERM = """cd "$0"; trap 'echo $EPOCHREALTIME >>told; exit' TERM; sleep 600 & : >up.$RANK
[[ $RANK = 21 ]] || wait
until set -- up.*; (($# == WORLD_SIZE)); do sleep 0.05; done; sleep 0.5
echo $EPOCHREALTIME >failed; exit 3"""


def ending_times(rankup: str) -> tuple[float, float]:
    """From a rank's death until the last engine is told, and until srun returns."""
    with tempfile.TemporaryDirectory() as folder:
        run([*step(4, 8), rankup, "--watch", "bash", "-c", NOTE_TERM, folder], status=3)
        returned, failed = time.time(), float(Path(folder, "failed").read_text())
        told = [float(word) for word in Path(folder, "told").read_text().split()]
    assert len(told) == 31
    return max(told) - failed, returned - failed


def ending(rounds: int) -> dict[str, float]:
    told, returned = zip(*(ending_times("rankup") for _ in range(rounds)), strict=True)
    samples = {"the last engine is told": list(told), "srun returns": list(returned)}
    return show("from a rank's death, 32 ranks on 4 nodes", samples)


def tagging(rounds: int) -> dict[str, float]:
    source = f"yes {'x' * 79} | head -c 1000000000"
    with tempfile.TemporaryDirectory() as folder:
        run(["sh", "-c", f"{source} >{folder}/lines"])
        peers = {
            "cat": timed(["sh", "-c", f"cat {folder}/lines | cat >/dev/null"]),
            "rankup --tag": timed(["sh", "-c", f"rankup --tag cat {folder}/lines >/dev/null"]),
        }
        return show("passing on 1 GB of 80-byte lines", interleave(rounds, peers))


# Whole runs differ by more than the probe costs. So this also compares the steps on which one of
# the probe's looks fell with the others, and prints that loss and the thread's CPU as percentages.
LOOP = """
import bisect, os, statistics, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
optimizer, batch = torch.optim.SGD(model.parameters(), 0.0), torch.ones(256, 256)
probe, looks, times = sys.modules.get("_rankup_probe"), [], []
if probe:
    look = probe.Probe._look
    def noted(*arguments):
        look(*arguments)
        looks.append((time.monotonic(), time.thread_time()))
    probe.Probe._look = noted
for step in range(6100):
    times.append(time.monotonic())
    model(batch).sum().backward()
    optimizer.step()
times = times[100:]
total, looks = times[-1] - times[0], [each for each in looks if times[1] < each[0] < times[-2]]
print(total)
if probe:
    # Three steps each, since the probe wakes before its look and sleeps after it.
    spans = [late - early for early, late in zip(times, times[3:])]
    hit = [spans[bisect.bisect(times, at) - 2] for at, _ in looks]
    print(100 * (statistics.median(hit) - statistics.median(spans)) * len(hit) / total)
    print(100 * (looks[-1][1] - looks[0][1]) / total)
sys.stdout.flush()
os._exit(0)
"""


def probe(rounds: int) -> dict[str, float]:
    ways = ("--no-probe", "--probe")
    one = ["taskset", "-c", "0", "rankup", "--nccl=off", "--watch"]
    starts = {way: timed([*one, way, sys.executable, "-c", "pass"]) for way in ways}
    medians = show("a watched start of `python -c pass`", interleave(20 * rounds, starts))
    shares: dict[str, list[float]] = {"the steps' loss": [], "the probe's CPU": []}

    def loop(way: str) -> float:
        job = [*step(1, 1), *one, way, sys.executable, "-c", LOOP]
        seconds, *percentages = map(float, run(job).split())
        for values, percentage in zip(shares.values(), percentages, strict=False):
            values.append(percentage)
        return seconds

    show("6,000 steps of DDP on one core", interleave(rounds, {w: partial(loop, w) for w in ways}))
    show("within those with the probe, as shares of the time", shares, "%")
    return medians


def detour(rounds: int) -> dict[str, float]:
    """Rank 0's best network drops the packets of half the nodes, or works."""
    on_n1 = ["ip", "netns", "exec", "n1"]
    for change in (["down"], ["name", "ib0", "up"]):
        run([*on_n1, "ip", "link", "set", "eth1", *change])
    chain = "add chain ip wall in { type filter hook input priority 0; }"
    drop = "add rule ip wall in ip saddr { 10.77.1.3, 10.77.1.4 } drop"

    def with_rule(rule: str) -> float:
        run([*on_n1, "nft", f"flush ruleset; add table ip wall; {chain}; {rule}"])
        return timed([*step(4, 2), "rankup", "true"])()

    peers = {"a whole network": partial(with_rule, ""), "a split one": partial(with_rule, drop)}
    return show("a step of `true` on 4 nodes", interleave(rounds, peers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--save", type=Path, help="merge the medians into this JSON file")
    parser.add_argument("parts", nargs="+")
    arguments = parser.parse_args()
    rounds = arguments.rounds
    parts: dict[str, Callable[[], dict[str, float]]] = {
        "added": lambda: added_time(rounds),
        "step-4": lambda: whole_step(rounds, 2, 2),
        "step-32": lambda: whole_step(rounds, 4, 8),
        "step-256": lambda: whole_step(rounds, 32, 8),
        "reduce": lambda: first_reduce(rounds),
        "footprint": lambda: footprint(10),
        "restart": lambda: restart(rounds, torchrun),
        "standby": lambda: standby_cost(rounds),
        "swap": lambda: swap(rounds),
        "ending": lambda: ending(rounds),
        "detour": lambda: detour(rounds),
        "probe": lambda: probe(rounds),
        "tagging": lambda: tagging(rounds),
    }
    results = {name: parts[name]() for name in arguments.parts}
    if arguments.save:
        earlier = json.loads(arguments.save.read_text())
        arguments.save.write_text(json.dumps(earlier | results, indent=1))


if __name__ == "__main__":
    main()
