"""Checks that the includes of src/ and plugin/ run one way. docs/architecture.md has the layout."""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# Beside itself and util, a folder may include only these.
MAY_INCLUDE = {
    "cmd": "startup watcher bootstrap engine report place gpu proto options proc net",
    "startup": "keeper bootstrap engine report place gpu proto options proc net",
    "keeper": "control report store engine gpu proto options proc net",
    "watcher": "engine proto options proc net",
    "report": "control proto",
    "control": "proto options",
    "engine": "proto options proc net",
    "agent": "keeper options proto net",
    "bootstrap": "agent keeper proto options proc net",
    "options": "place proto net",
    "place": "gpu proc",
    "store": "net",
    "proto": "net",
    "proc": "",
    "net": "",
    "gpu": "",
    "util": "",
    "lib": "gpu proto net",
    "check": "lib engine gpu proto net",
    "status": "bootstrap keeper control proto proc net",
    "failover": "bootstrap keeper report control engine proto proc net",
    "plugin": "options proto",
}
ONLY_IN = {"pmix": ["bootstrap"], "hwloc": ["place"], "event2/": ["keeper"]}
# A file without a header could be called through another's, in a circle that includes do not show.
ENTRY_POINTS = {"cmd/main", "check/main", "status/main", "failover/main", "lib/api", "plugin/spank"}


def module_of(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"


def find_problems(files: list[Path]) -> list[str]:
    modules = {module_of(path) for path in files}
    uses: dict[str, set[str]] = {module: set() for module in modules}
    problems = []
    for path in files:
        folder, module = path.parent.name, module_of(path)
        allowed = [folder, "util", *MAY_INCLUDE.get(folder, "").split()]
        if module not in ENTRY_POINTS and not path.with_suffix(".h").exists():
            problems.append(f"{module}.c has no header of its own")
        for name in re.findall(r'^#include [<"](.+)\.h[>"]', path.read_text(), re.MULTILINE):
            used = name if "/" in name or folder != "plugin" else f"plugin/{name}"
            is_ours = used in modules
            if is_ours and used != module:
                uses[module].add(used)
            homes = [h for prefix, h in ONLY_IN.items() if name.startswith(prefix)]
            if (is_ours and used.split("/")[0] not in allowed) or (
                homes and folder not in homes[0]
            ):
                problems.append(f"{module}{path.suffix} may not include {name}.h")
    for graph in (uses, {folder: set(used.split()) for folder, used in MAY_INCLUDE.items()}):
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as cycle:
            problems.append("a circle: " + " <- ".join(cycle.args[1]))
    return problems


if __name__ == "__main__":
    found = find_problems(sorted([*ROOT.glob("src/*/*.[ch]"), *ROOT.glob("plugin/*.[ch]")]))
    sys.exit("\n".join(found) or None)
