"""Starts the probe, and leaves Python as it would have been without this folder in PYTHONPATH.

Any Python may find this file, even Python 2, so it has no annotations and no newer syntax.
"""

import os
import sys

folder = os.path.dirname(os.path.abspath(__file__))
# Programs in Python that go on to start the engine, as in `conda run python train.py`.
runners = ("conda", "mamba", "poetry", "pipenv", "pdm", "hatch")
words = [os.path.basename(word) for word in getattr(sys, "orig_argv", getattr(sys, "argv", []))]
is_runner = any(word in runners and "run" in words[at:] for at, word in enumerate(words[:3]))
is_ours = os.environ.get("RANKUP_INTERNAL_PROBE", "").partition(" ")[2] == folder

# The watcher spells the folder so if PYTHONPATH was empty. A wrapper that has since set
# PYTHONPATH=$PYTHONPATH:lib would have made an empty entry there, which is the working directory.
entries = os.environ.get("PYTHONPATH", "").split(":")
entries = ["" if entry == folder + "/." else entry for entry in entries if entry != folder]

# With --standby, this process lists its imports, or is the next attempt's and waits.
variables = dict(getattr(os, "environb", {})) if "RANKUP_INTERNAL_STANDBY" in os.environ else {}
role = os.environ.pop("RANKUP_INTERNAL_STANDBY", "")
probe = imports = standby = None
try:
    if is_ours and not is_runner and sys.version_info >= (3, 8):
        probe = __import__("_rankup_probe")
        imports = __import__("_rankup_imports") if role else None
        if role.startswith("wait"):
            standby = __import__("_rankup_standby").Standby(folder, role, variables)
except Exception:
    pass

if folder in sys.path:
    at = sys.path.index(folder)
    del sys.path[at]
    if "" in entries and len(entries) > 1 and os.getcwd() not in sys.path:
        sys.path.insert(at, os.getcwd())
sys.path_importer_cache.pop(folder, None)
if not is_runner:
    os.environ["PYTHONPATH"] = ":".join(entries)
    if not os.environ["PYTHONPATH"]:
        del os.environ["PYTHONPATH"]

preloaded = []
try:
    if standby:
        preloaded = standby.wait()
        role = "list"
finally:
    # A standby must never run the script unasked.
    if role.startswith("wait"):
        os._exit(1)

try:
    if probe:
        probe.start(imports and imports.ImportList(folder, preloaded))
except Exception:
    pass
if standby and probe:
    standby.replay(probe.warn)

# The user's own takes this one's place. If there is none, the site module ignores the error.
this_module = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
