"""Hatchling's build hook: puts what `make install` installs into the wheel.

RANKUP_CONFIGURE_FLAGS holds further arguments of configure, quoted as for a shell.
RANKUP_WHEEL_EXTRAS names a folder of further files to install under the prefix.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Only their headers are used. The runtime's include some that come with the compiler.
NVIDIA_WHEELS = [
    "nvidia-nccl-cu13",
    "nvidia-cuda-runtime==13.0.*",
    "nvidia-cuda-crt==13.0.*",
    "nvidia-cuda-cccl",
]
LIBRARIES = {
    "pmix": "libpmix-dev",
    "hwloc": "libhwloc-dev",
    "jansson": "libjansson-dev",
    "libevent_core": "libevent-dev",
}


def user_flags() -> list[str]:
    return shlex.split(os.environ.get("RANKUP_CONFIGURE_FLAGS", ""))


def pkg_config(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["pkg-config", *arguments], capture_output=True, text=True)


def require_tools_and_libraries(source: Path) -> None:
    """Names all that is missing at once, and before pip downloads NVIDIA's wheels."""
    compiler = shlex.split(os.environ.get("CC") or "gcc")[0]
    tools = {compiler: "gcc libc6-dev", "make": "make", "pkg-config": "pkg-config"}
    if not (source / "configure").exists():
        tools |= {"autoreconf": "autoconf", "automake": "automake"}
    missing = {name: package for name, package in tools.items() if not shutil.which(name)}
    if "pkg-config" not in missing:
        for name, package in LIBRARIES.items():
            # PMIX_LIBS and its like take the place of pkg-config, as they do for configure.
            is_given = f"{name.removesuffix('_core').upper()}_LIBS" in os.environ
            if not is_given and pkg_config("--exists", name).returncode != 0:
                missing[name] = package
    if missing:
        sys.exit(
            f"rankup cannot be built without {', '.join(missing)}. "
            f"On Debian, install {' '.join(missing.values())}. "
            "PKG_CONFIG_PATH names libraries in other places. A ready-made wheel needs none."
        )


def needs_nvidia_wheels() -> bool:
    if any(re.match("--with(out)?-(cuda|nccl)", flag) for flag in user_flags()):
        return False
    homes = [os.environ.get(name) for name in ("NCCL_HOME", "CUDA_HOME", "CUDA_PATH")]
    folders = [Path(home, "include") for home in (*homes, "/usr/local/cuda", "/usr") if home]
    return not all(
        any((folder / header).exists() for folder in folders)
        for header in ("cuda_runtime_api.h", "nccl.h")
    )


def nvidia_flags() -> list[str]:
    """With these, configure fails where it would otherwise go on without NCCL."""
    if not needs_nvidia_wheels():
        return ["--with-cuda", "--with-nccl"]
    for folder in sys.path:
        wheels = Path(folder, "nvidia")
        if (wheels / "cu13/include/crt").is_dir() and (wheels / "nccl/include").is_dir():
            return [f"--with-cuda={wheels}/cu13", f"--with-nccl={wheels}/nccl"]
    sys.exit(
        f"rankup needs the headers of CUDA and NCCL. Install {shlex.join(NVIDIA_WHEELS)}, or set "
        "RANKUP_CONFIGURE_FLAGS to '--with-cuda=DIR --with-nccl=DIR' or to "
        "'--without-cuda --without-nccl'."
    )


def linker_flags() -> str:
    """Libraries that PKG_CONFIG_PATH has found must be found at run time too."""
    folders = shlex.split(pkg_config("--libs-only-L", *LIBRARIES).stdout)
    run_paths = [f"-Wl,-rpath,{folder.removeprefix('-L')}" for folder in folders]
    return " ".join([os.environ.get("LDFLAGS", ""), *run_paths])


def run(folder: Path, *command: str) -> None:
    if subprocess.run(command, cwd=folder).returncode != 0:
        sys.exit(f"rankup's build failed at the error above, in: {shlex.join(command)}")


def make_install(source: Path, build: Path, prefix: Path) -> None:
    if not (source / "configure").exists():
        run(source, "autoreconf", "--install")
    build.mkdir()
    # The site's /etc/rankup.conf counts. The plugin is for admins, and fits only one Slurm.
    flags = ["--prefix=/", "--sysconfdir=/etc", "--without-slurm", "--disable-dependency-tracking"]
    flags += [f"CFLAGS={os.environ.get('CFLAGS', '-O2')}", f"LDFLAGS={linker_flags()}"]
    run(build, str(source / "configure"), *flags, *nvidia_flags(), *user_flags())
    jobs = min(len(os.sched_getaffinity(0)), 8)
    run(build, "make", f"-j{jobs}", "install-strip", f"DESTDIR={prefix}")
    module = prefix / "lib/pkgconfig/rankup.pc"
    module.write_text(re.sub("^prefix=.*", "prefix=${pcfiledir}/../..", module.read_text()))


class ProgramsHook(BuildHookInterface):  # type: ignore[misc]
    def dependencies(self) -> list[str]:
        require_tools_and_libraries(Path(self.root))
        return NVIDIA_WHEELS if needs_nvidia_wheels() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        require_tools_and_libraries(Path(self.root))
        self.work = tempfile.TemporaryDirectory()
        prefix = Path(self.work.name, "prefix")
        make_install(Path(self.root), Path(self.work.name, "build"), prefix)
        if extras := os.environ.get("RANKUP_WHEEL_EXTRAS"):
            shutil.copytree(extras, prefix, dirs_exist_ok=True)
        # The programs go in as data, not as scripts: so they keep their way to the libraries under
        # every scheme of installation, and auditwheel puts no Python in their place. Links
        # become copies.
        build_data["shared_data"] = {str(folder): folder.name for folder in prefix.iterdir()}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub("[-.]", "_", sysconfig.get_platform())

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
