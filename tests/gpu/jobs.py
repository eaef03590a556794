"""Starts the jobs of the GPU tests, on a GPU or in a rehearsal, and keeps all that they leave."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent

# NCCL refuses two ranks on one GPU, unless it takes them for two hosts. They then use sockets.
TWO_RANKS = [
    "-n2",
    "--share-gpus",
    "--env=NCCL_HOSTID=rank-%{rank}",
    "--env=NCCL_SOCKET_IFNAME=lo",
    "--env=NCCL_IB_DISABLE=1",
    "--env=NCCL_NVLS_ENABLE=0",
    "--env=NCCL_MNNVL_ENABLE=0",
]


@dataclass
class Test:
    name: str
    title: str
    body: Callable
    alone: bool
    gpu_only: bool


class Tests(list):
    def add(self, title, *, alone=False, gpu_only=False):
        """A decorator. With alone, no other test uses the GPU meanwhile."""
        return lambda body: self.append(Test(body.__name__, title, body, alone, gpu_only))


class Machine:
    """With the build to rehearse on, PyTorch gets gloo, and the C programs the test doubles."""

    def __init__(self, pack, rehearsal_build, seconds):
        pack = pack.resolve()
        self.is_real = rehearsal_build is None
        self.build = rehearsal_build and rehearsal_build.resolve()
        self.deadline = time.monotonic() + seconds
        # No job may use up the time of all the others.
        self.longest_job = seconds / 3
        wheels = [path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib")]
        libraries = [*wheels, pack / "lib", os.environ.get("LD_LIBRARY_PATH")]
        first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[0] or "0"
        self.environment = os.environ | {
            "CUDA_VISIBLE_DEVICES": first_gpu if self.is_real else "",
            "LD_LIBRARY_PATH": ":".join(str(folder) for folder in libraries if folder),
            "NCCL_DEBUG": os.environ.get("NCCL_DEBUG", "WARN"),
            "PATH": f"{pack / 'bin'}:{os.environ['PATH']}",
            "PMIX_MCA_mca_base_component_path": str(pack / "lib/pmix"),
            "PYTHONPATH": str(HERE / "../../contrib/python/src"),
            "RANKUP_OPTIONS": "--nccl on",
            # PyTorch up to 2.14 sleeps four times this, by default a minute, before it aborts.
            "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "1500",
        }

    def doubles(self, folder):
        """The words that put the doubles in NVIDIA's place for a command."""
        if self.is_real:
            return []
        (folder / "meeting").mkdir()
        topology = subprocess.check_output([self.build / "tests/programs/make_topology", "a100"])
        (folder / "a100.xml").write_bytes(topology)
        doubles = self.build / "tests/doubles"
        return [
            "env",
            "--unset=VIRTUAL_ENV",
            "--unset=CONDA_PREFIX",
            "CUDA_VISIBLE_DEVICES=0",
            f"DOUBLE_FOLDER={folder / 'meeting'}",
            "DOUBLE_GPUS=0000:10:00.0",
            f"LD_LIBRARY_PATH={doubles}:{self.environment['LD_LIBRARY_PATH']}",
            f"RANKUP_OPTIONS=--nccl {doubles}/libnccl.so.2 --topology a100.xml"
            " --bind none --membind none",
        ]


class Job:
    """One that has ended."""

    def __init__(self, folder, status):
        self.folder, self.status = folder, status
        self.stdout, self.stderr = self.read("stdout"), self.read("stderr")

    def read(self, pattern):
        (path,) = self.folder.glob(pattern)
        return path.read_text(errors="replace")

    def read_json(self, name):
        return json.loads(self.read(name))

    def log(self, attempt, rank, stream):
        return self.read(f"logs/*/attempt_{attempt}/{rank}/{stream}.log")

    def assert_printed(self, count, pattern):
        assert self.status == 0, f"the status is {self.status}"
        found = re.findall(pattern, self.stdout + self.stderr, re.MULTILINE)
        assert len(found) == count, f"{len(found)} lines match '{pattern}', not {count}"


class Bench:
    """One test's folder, with a folder in it for each job."""

    def __init__(self, machine, folder):
        self.machine, self.folder, self.notes, self.jobs = machine, folder, [], []
        self.device = "cuda:0" if machine.is_real else "cpu"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)

    def note(self, text):
        self.notes.append(text)

    def last_words(self):
        return "\n".join(self.jobs[-1].stderr.splitlines()[-30:]) if self.jobs else ""

    def run(self, *arguments, before=()):
        """Runs rankup for a C program. The words of before come in front of it."""
        folder = self._make_folder()
        return self._run(folder, [*before, *self.machine.doubles(folder), "rankup", *arguments])

    def run_torch(self, options, script, *arguments):
        command = ["rankup", *options, sys.executable, HERE / script, self.device, *arguments]
        return self._run(self._make_folder(), command)

    def _make_folder(self):
        folder = self.folder / f"job-{len(self.jobs)}"
        folder.mkdir()
        return folder

    def _run(self, folder, words):
        limit = int(min(self.machine.longest_job, self.machine.deadline - time.monotonic()))
        assert limit > 0, "the time for all tests is used up"
        command = ["timeout", "--kill-after=5", str(limit), *map(str, words)]
        (folder / "command").write_text(shlex.join(command) + "\n")
        own = {"GPU_TEST_JOB": str(folder), "TORCH_FR_DUMP_TEMP_FILE": str(folder / "trace-")}
        with open(folder / "stdout", "w") as stdout, open(folder / "stderr", "w") as stderr:
            status = subprocess.call(
                command,
                cwd=folder,
                env=self.machine.environment | own,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
        self.jobs.append(Job(folder, status))
        return self.jobs[-1]
