"""Does what docs/tutorial.md says, in the working directory of a throw-away cluster.

Each line of output on the page must be in the command's real output, but for its numbers.
"""

import re
import subprocess
import sys
from pathlib import Path

from campaign import wait_for

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
FILE = re.compile(r"as `([\w.]+)`:\n\n```\w+\n(.*?)```", re.DOTALL)
SESSION = re.compile(r"```console\n(.*?)```", re.DOTALL)


def without_numbers(line):
    return re.sub(r"\d+(\.\d+)*", "0", line.strip())


def queue_is_empty():
    return not subprocess.check_output(["squeue", "--noheader"])


def main():
    for name, contents in FILE.findall(PAGE):
        Path(name).write_text(contents)
    missing = 0
    for entry in ("\n" + "".join(SESSION.findall(PAGE))).split("\n$ ")[1:]:
        command, *shown = entry.strip().splitlines()
        # A job that is still completing would push this one onto other nodes than the page names.
        if command.startswith("sbatch"):
            assert wait_for(queue_is_empty, 60), "an earlier job does not end"
        output = subprocess.run(
            ["bash", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        ).stdout
        print(f"$ {command}\n{output}", end="", flush=True)
        for line in shown:
            pattern = ".*".join(map(re.escape, without_numbers(line).split("...")))
            if not any(re.fullmatch(pattern, without_numbers(one)) for one in output.splitlines()):
                missing += 1
                print(f"MISSING: {line}")
    print(f"{missing} lines of the page are missing")
    return missing > 0


if __name__ == "__main__":
    sys.exit(main())
