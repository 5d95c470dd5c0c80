"""Maps the top-level folders into the `slhlab` namespace and lists the native extensions."""

import hashlib
import os
from glob import glob
from pathlib import Path

from pybind11 import get_include
from pybind11.setup_helpers import ParallelCompile
from setuptools import Extension, setup

CODE_FOLDERS = ["analysis", "capture", "faults"]
DATA_FOLDERS = ["examples", "firmware", "rtl"]
SIGNER = ["firmware/core", "firmware/soft", "firmware/host"]
EXTENSIONS = {
    "slhlab.slhdsa._host": [*SIGNER, "src/slhlab/slhdsa/native"],
    "slhlab.analysis._kernels": ["analysis/native"],
    "slhlab.analysis.recovery._search": ["analysis/recovery/native"],
    "slhlab.traces._waveforms._changes": ["src/slhlab/traces/_waveforms/native"],
    "slhlab.faults._inject": [*SIGNER, "faults/native"],
}


def package_folders() -> dict[str, str]:
    folders = {f"slhlab.{name}": name for name in DATA_FOLDERS}
    for top, prefix in [("src/slhlab", "slhlab"), *((name, f"slhlab.{name}") for name in CODE_FOLDERS)]:
        # os.walk skips the symbolic links in src/slhlab, which only serve the type checker.
        for folder, _, files in os.walk(top):
            if "__init__.py" in files:
                folders[".".join([prefix, *Path(folder).relative_to(top).parts])] = folder
    return folders


def extension(name: str, folders: list[str]) -> Extension:
    def files(*suffixes: str) -> list[str]:
        return sorted(path for folder in folders for s in suffixes for path in glob(f"{folder}/*.{s}"))

    strict = ["-Werror"] if os.environ.get("SLHLAB_WERROR") else []
    # Results name the code that was compiled, whatever has become of the files since.
    code = hashlib.sha256(b"".join(Path(path).read_bytes() for path in files("c", "cpp", "h", "inc")))
    return Extension(
        name,
        sources=files("c", "cpp"),
        depends=files("h", "inc"),
        include_dirs=[*folders, get_include()],
        define_macros=[("SLH_HOST", "1"), ("SOURCES_SHA256", f'"{code.hexdigest()}"')],
        extra_compile_args=["-O3", "-g0", "-fvisibility=hidden", "-pthread", "-Wall", "-Wextra", *strict],
        extra_link_args=["-pthread"],
        language="c++",
    )


# SLHLAB_BUILD_ONLY=_host rebuilds one extension while you work on it.
only = os.environ.get("SLHLAB_BUILD_ONLY", "")
packages = package_folders()
ParallelCompile().install()
setup(
    packages=list(packages),
    package_dir={"": "src", **{name: path for name, path in packages.items() if not path.startswith("src")}},
    ext_modules=[
        extension(name, folders)
        for name, folders in EXTENSIONS.items()
        if name.endswith(only) and glob(f"{folders[-1]}/*.cpp")
    ],
)
