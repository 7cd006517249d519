"""Compile the Cython extensions. Everything else is in pyproject.toml."""

import os
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = Path("src/pycrfpp")
KERNELS = PACKAGE / "kernels/_float32.pyx"  # compiled once for each instruction set
HEADERS = sorted(PACKAGE.rglob("*.h"))
SHARED = "pycrfpp._cyutility"  # Cython's code for memoryviews, which each module would else repeat
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
MSVC = sys.platform == "win32"

# Never -march=native, which ties a wheel to one CPU, nor -ffast-math, which changes the host
# program's floating-point mode. -fno-trapping-math only lets selections be vectorised.
FLAGS = ["/O2"] if MSVC else ["-O3", "-g0", "-fno-trapping-math", "-fno-math-errno"]
INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64", "universal2")):
    AVX2 = ["/arch:AVX2"] if MSVC else ["-mavx2", "-mfma"]
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": ["/arch:AVX512"] if MSVC else [*AVX2, "-mavx512f"]}
if sysconfig.get_platform().endswith("universal2"):  # one command compiles for Arm as well
    for flags in INSTRUCTION_SETS.values():
        flags[:] = [word for flag in flags for word in ("-Xarch_x86_64", flag)]


def extension(name, source, flags=()):
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=sorted({header.parent.as_posix() for header in HEADERS}),
        depends=[header.as_posix() for header in HEADERS if header.parent == source.parent],
        extra_compile_args=[*FLAGS, *flags],
    )


def translated(extensions, folder):
    """Turn the extensions' Cython into C, in a folder under build/."""
    return cythonize(
        extensions,
        build_dir=f"build/{folder}",
        include_path=["src"],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED,
        nthreads=os.cpu_count(),
    )


def extensions():
    modules = [
        extension(".".join(source.relative_to("src").with_suffix("").parts), source)
        for source in sorted(PACKAGE.rglob("*.pyx"))
        if source != KERNELS
    ]
    modules = translated([extension(SHARED, PACKAGE / "_cyutility.c"), *modules], "cython")
    for name, flags in INSTRUCTION_SETS.items():  # one source, so each needs a folder of its own
        modules += translated([extension(f"pycrfpp.kernels._{name}", KERNELS, flags)], name)
    return modules


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=extensions(), options={"build_ext": {"parallel": os.cpu_count()}})
