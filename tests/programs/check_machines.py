"""Checks rankup's plans for real machines against a table of where their GPUs sit.

Usage: check_machines.py FOLDER. The folder has hwloc XML files, and a gpus.tsv with the columns
file, gpu (a PCI address), numa and local_cpus. Every rank count from two up to the GPU count is
tried, with all CPUs and with half of them withheld in two ways.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree


def cpu_set(text):
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",") if part]
    return {cpu for ends in ranges for cpu in range(ends[0], ends[-1] + 1)}


def explain(path, *options):
    command = ["rankup", "--explain=json", "--nccl=off", "--topology", str(path), *options]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["ranks"]


def cores_of(path, allowed):
    cores = [
        {int(pu.get("os_index")) for pu in core.iterfind(".//object[@type='PU']")} & allowed
        for core in ElementTree.parse(path).iterfind(".//object[@type='Core']")
    ]
    return [core for core in cores if core]


def faults_of(ranks, gpus, cores, bind):
    pool = set().union(*cores)
    places = [gpus[rank["gpus"][0]["pci"]] for rank in ranks]
    if len({place["gpu"] for place in places}) < len(ranks):
        yield "two ranks have one GPU"
    for rank, place in zip(ranks, places, strict=True):
        cpus, local = cpu_set(rank["cpus"]), cpu_set(place["local_cpus"])
        sharers = sum(other["local_cpus"] == place["local_cpus"] for other in places)
        share = sum(core <= local for core in cores) // sharers
        if rank["mems"] != [int(place["numa"])]:
            yield f"rank {rank['rank']} has memory {rank['mems']}, not {place['numa']}"
        if not cores:
            continue
        if not cpus or not cpus <= pool:
            yield f"rank {rank['rank']} has CPUs '{rank['cpus']}', outside the pool"
        if bind == "near" and share and not cpus <= local:
            yield f"rank {rank['rank']} has distant CPUs in {rank['cpus']}"
        # Near cores may be given up only where another rank's GPU has too few.
        everyone_has_some = all(cpu_set(other["local_cpus"]) & pool for other in places)
        if everyone_has_some and sum(core <= cpus & local for core in cores) < share:
            yield f"rank {rank['rank']} has less than its share of near cores in {rank['cpus']}"


def main(folder):
    machines = {}
    with (folder / "gpus.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            machines.setdefault(row["file"], {})[row["gpu"]] = row
    plans = faults = 0
    for name, gpus in machines.items():
        path = folder / name
        every = cores_of(path, cpu_set(explain(path)[0]["cpus"]))
        for cores in [every, every[::2], every[: len(every) // 2]] if every else [[]]:
            pool = ",".join(str(cpu) for core in cores for cpu in core)
            for count in range(2, len(gpus) + 1):
                for bind in ("near", "auto"):
                    options = [f"-n{count}", f"--bind={bind}"] + [f"--cpus={pool}"] * bool(pool)
                    plans += 1
                    for fault in faults_of(explain(path, *options), gpus, cores, bind):
                        faults += 1
                        print(f"{name}, {len(cores)} cores, -n {count} --bind {bind}: {fault}")
    print(f"{len(machines)} machines, {plans} plans, {faults} faults")
    return 1 if faults or not plans else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
