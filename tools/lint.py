"""Checks format and style of C++, Bazel and Python files, and that the public headers compile with the system's g++.

Files that pass clang-tidy or the header check are remembered by content, so a second run takes seconds.
"""

import argparse
import functools
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = Path(os.environ["NNC_LIBRARIES"])
PASSED = LIBRARIES.parent / "lint-passed"
UMBRELLA = Path("nnc/nnc.h")
CUDA_HEADERS = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda") / "include"
SYSTEM_COMPILER = "/usr/bin/g++"
# The C++ rules are Bazel's own here, because rules_cc would be a download.
NATIVE_RULES = ("cc-binary", "cc-library", "cc-test", "cc-toolchain", "sh-binary", "sh-test")
BAZEL_WARNINGS = "-warnings=" + ",".join(f"-native-{rule}" for rule in NATIVE_RULES)
INCLUDE = re.compile(rb'^#include "(.+?)"', re.MULTILINE)

Command = Sequence[str | Path]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def git_files(*arguments: str) -> list[Path]:
    return [Path(name) for name in output_of("git", *arguments, "-z").split("\0") if Path(name).is_file()]


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    paths = (Path(name.decode()) for name in INCLUDE.findall(file.read_bytes()))
    return [path for path in paths if path.is_file()]


def with_includes(files: Iterable[Path]) -> set[Path]:
    """The files, and every file of this repository that they include."""
    reached = set(files)
    pending = list(reached)
    while pending:
        new = set(direct_includes(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def run(command: Command) -> bool:
    """Prints the command's output only if it fails."""
    result = subprocess.run(command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout or f"{command[0]} exited with {result.returncode}\n", end="", flush=True)
    return result.returncode == 0


def run_on(files: list[Path], *command: str) -> bool:
    return not files or run([*command, *files])


def compile_each(files: list[Path], command_for: Callable[[Path], Command], settings: str, jobs: int) -> bool:
    """Runs a command on each file, unless it has passed before with the same contents, includes and settings."""

    def check(file: Path) -> bool:
        command = command_for(file)
        digest = hashlib.sha256(repr((command, settings)).encode())
        for source in sorted(with_includes([file])):
            digest.update(hashlib.sha256(source.read_bytes()).digest())
        stamp = PASSED / digest.hexdigest()
        if not stamp.exists() and run(command):
            stamp.touch()
        return stamp.exists()

    PASSED.mkdir(exist_ok=True)
    with ThreadPoolExecutor(jobs) as pool:
        verdicts = list(pool.map(check, files))
    return all(verdicts)


def clang_tidy(files: list[Path], jobs: int) -> bool:
    target = "x86_64-conda-linux-gnu"
    flags = ["-std=c++20", "-I.", f"-isystem{LIBRARIES}/include", "-fopenmp", f"--target={target}"]
    flags += [f"--gcc-toolchain={LIBRARIES}", f"--sysroot={LIBRARIES}/{target}/sysroot"]
    if CUDA_HEADERS.is_dir():
        flags.append(f"-isystem{CUDA_HEADERS}")
    else:
        files = [file for file in files if not file.is_relative_to("nnc/cuda/driver")]
    sources = [file for file in files if file.suffix == ".cc"]
    # A header is checked along with the sources that include it.
    units = sources + sorted(set(files) - with_includes(sources))
    settings = output_of("clang-tidy", "--version") + Path(".clang-tidy").read_text()
    return compile_each(units, lambda file: ["clang-tidy", "--quiet", file, "--", "-xc++", *flags], settings, jobs)


def public_headers(files: list[Path], jobs: int) -> bool:
    """Each header that the umbrella header brings in must compile alone, with none of nnc's libraries in reach."""
    headers = sorted(with_includes([UMBRELLA]) & set(files))
    command = [SYSTEM_COMPILER, "-std=c++20", "-I.", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-xc++"]
    command.append("-Wno-missing-field-initializers")  # As in rules.bzl: designated initialisers leave fields out.
    return compile_each(headers, lambda file: [*command, file], output_of(SYSTEM_COMPILER, "--version"), jobs)


def mypy(files: list[Path]) -> bool:
    """A folder at a time, because scripts in different folders may share a name."""
    folders = sorted({file.parent for file in files})
    verdicts = [run_on([file for file in files if file.parent == folder], "mypy") for folder in folders]
    return all(verdicts)


def select_files(names: list[Path], changed: bool) -> list[Path]:
    untracked = git_files("ls-files", "--others", "--exclude-standard")
    if changed:
        files = git_files("diff", "--name-only", "--merge-base", "main") + untracked
    else:
        files = git_files("ls-files") + untracked
    return [file for file in files if not names or any((ROOT / file).is_relative_to(name) for name in names)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=lambda name: Path(name).resolve(), help="files or folders to check")
    parser.add_argument("--changed", action="store_true", help="only files that differ from the main branch")
    parser.add_argument("--fix", action="store_true", help="reformat the files first")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    for path in args.paths:
        if not path.exists() or not path.is_relative_to(ROOT):
            parser.error(f"{path} is not in the repository")
    if args.jobs < 1:
        parser.error("--jobs must be at least 1")

    os.chdir(ROOT)
    files = select_files(args.paths, args.changed)
    cpp = [file for file in files if file.suffix in (".cc", ".h")]
    bazel = [file for file in files if file.suffix in (".bzl", ".BUILD") or file.name in ("BUILD", "WORKSPACE")]
    python = [file for file in files if file.suffix == ".py"]
    if args.fix:
        run_on(cpp, "clang-format", "-i")
        run_on(bazel, "buildifier")
        run_on(python, "ruff", "check", "--fix-only")
        run_on(python, "ruff", "format")

    linters: dict[str, Callable[[], bool]] = {
        "clang-format": lambda: run_on(cpp, "clang-format", "--dry-run", "--Werror"),
        "clang-tidy": lambda: clang_tidy(cpp, args.jobs),
        "public headers": lambda: public_headers(cpp, args.jobs),
        "buildifier": lambda: run_on(bazel, "buildifier", "-mode=check", "-lint=warn", BAZEL_WARNINGS),
        "ruff check": lambda: run_on(python, "ruff", "check"),
        "ruff format": lambda: run_on(python, "ruff", "format", "--diff"),
        "mypy": lambda: mypy(python),
    }
    failures = 0
    for name, linter in linters.items():
        passed = linter()
        print(f"{name}: {'ok' if passed else 'FAILED'}", flush=True)
        failures += not passed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
