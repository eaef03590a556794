"""Runs a second user's rankup with a step's variables, beside it. Root runs it in a cluster."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from campaign import wait_for

AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
RANKUP = ["rankup", "-q", "--nccl=off"]
ENGINE = ["sh", "-c", "echo $RANK/$WORLD_SIZE $(id -un)"]
TASK = """env -0 >env.$SLURM_PROCID.tmp; mv env.$SLURM_PROCID.tmp env.$SLURM_PROCID
until [ -e go.$SLURM_PROCID ]; do sleep 0.02; done; exec "$@" """
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


def on_node(node, command, env=None, **more):
    enter = ["nsenter", f"--net=/run/netns/{node}"]
    return subprocess.Popen([*enter, *command], env=env, cwd="/", **(PIPES | more))


def listeners(kind):
    return on_node("n1", ["ss", "-Hlnp", kind]).communicate()[0]


def listening_ports(program=""):
    return re.findall(rf":(\d+) .*{program}", listeners("--tcp"))


def pose_as(rank, folder, *options):
    entries = (folder / f"env.{rank}").read_text().split("\0")
    env = dict(entry.split("=", 1) for entry in entries if entry)
    command = [*AS_NOBODY, *RANKUP, "--start-timeout=60", *options, *ENGINE]
    return on_node(f"n{rank + 1}", command, env)


def beside_a_step(disturb):
    """disturb returns when the step may start. The step must be its own two ranks."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = ["srun", "-Q", "-N2", "sh", "-c", TASK, "sh", *RANKUP, *ENGINE]
        step = subprocess.Popen(command, cwd=folder, **PIPES)
        assert wait_for(lambda: (folder / "env.0").exists() and (folder / "env.1").exists())
        other = disturb(folder)
        (folder / "go.0").touch()
        (folder / "go.1").touch()
        output = step.communicate(timeout=60)[0]
        assert sorted(output.splitlines()) == ["0/2 root", "1/2 root"], output
        other.kill()
        assert "nobody" not in other.communicate()[0]


def first_port_of(folder, *options):
    """Gives the impostor, and the port that it has taken. It is rank 0 of a host named n1 too."""
    assert wait_for(lambda: not listening_ports("rankup-agent"))
    impostor = pose_as(0, folder, *options)
    assert wait_for(lambda: listening_ports("rankup-agent"))
    # Until it has joined its agent it holds the node's socket too, and the step would be refused.
    assert wait_for(lambda: "rankup-agent" not in listeners("--unix"))
    return impostor, listening_ports("rankup-agent")[0]


def silent_program(folder):
    impostor, port = first_port_of(folder)
    impostor.kill()
    assert wait_for(lambda: port not in listening_ports())
    program = f"import socket, time; s = socket.create_server(('', {port})); time.sleep(600)"
    silent = on_node("n1", [*AS_NOBODY, "/usr/bin/python3", "-c", program])
    assert wait_for(lambda: port in listening_ports())
    return silent


def refused_node(folder):
    (folder / "go.0").touch()
    intruder = pose_as(1, folder, "--start-timeout=1")
    assert "it belongs to user 65534" in intruder.stdout.readline()
    return intruder


def at_an_endpoint():
    line = [
        "rankup-torchrun",
        "--nnodes=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=n1",
        "--no-python",
    ]
    env = os.environ | {"RANKUP_OPTIONS": "-q --nccl off"}
    first = on_node("n1", [*line, *ENGINE], env)
    refusal = on_node("n2", [*AS_NOBODY, *line, *ENGINE], env).communicate(timeout=60)[0]
    assert "it belongs to user 65534" in refusal, refusal
    second = on_node("n2", [*line, *ENGINE], env)
    outputs = [node.communicate(timeout=60)[0] for node in (first, second)]
    assert outputs == ["0/2 root\n", "1/2 root\n"], outputs


beside_a_step(silent_program)
print("a silent program on the first port: passed by")
beside_a_step(lambda folder: first_port_of(folder)[0])
print("another user's root: passed by")
beside_a_step(lambda folder: first_port_of(folder, "--auth=none")[0])
print("another user's root without MUNGE: passed by")
beside_a_step(refused_node)
print("another user's node: refused")
at_an_endpoint()
print("another user at an endpoint: refused")
