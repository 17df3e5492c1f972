"""Adds to an installed tree the libraries that it needs, with their licences, and checks its glibc.

The libraries get names of their own. Inside a program, they would otherwise stand in for the
program's copies, or those for them.

Usage: bundle.py TREE CONDA_ENVIRONMENT GLIBC_FLOOR
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

GLIBC = re.compile(r"(lib(c|m|dl|rt|pthread|resolv|util)\.so|ld-linux).*")
# These are opened by name, so they keep it. libdebuginfod is left to the system, as conda-forge's is
# a dummy that fails every call.
OPENED = [f"libunwind-{platform.machine()}.so.8", "libmicrohttpd.so.12"]
# Optional, and of use only on x86-64.
ZYDIS = list(Path("/usr/lib").glob("x86_64-*/libZydis.so.4.?")) if platform.machine() == "x86_64" else []
FROM_DEBIAN = {"libiberty": "libiberty-dev", **({"Zydis": "libzydis-dev"} if ZYDIS else {})}
SYMBOL_SIZE, SYMBOL_INFO_OFFSET, STB_WEAK, STB_GNU_UNIQUE = 24, 4, 2, 10


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def elf_files(tree: Path) -> list[Path]:
    files = [path for path in sorted(tree.rglob("*")) if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]


def needed_by(path: Path) -> list[str]:
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", path))
    return [name for name in names if not GLIBC.fullmatch(name)]


def own_name(name: str) -> str:
    return name if name in OPENED else name.replace(".so", "-smolder.so", 1)


def relink(path: Path, folder: Path) -> None:
    needed = needed_by(path)
    for name in needed:
        output_of("patchelf", "--replace-needed", name, own_name(name), path)
    if needed:
        # Unlike a RUNPATH, this goes before LD_LIBRARY_PATH.
        way = Path("$ORIGIN", os.path.relpath(folder, path.parent))
        output_of("patchelf", "--force-rpath", "--set-rpath", way, path)


def make_unique_symbols_weak(path: Path) -> None:
    """The loader has one "unique" symbol of a name for the whole process, whatever the scopes. So a
    program's libstdc++ would share its locale's variables with ours, which is of another version."""
    table = re.search(r"\.dynsym +DYNSYM +\w+ (\w+) (\w+)", output_of("readelf", "-SW", path))
    assert table
    start, size = int(table[1], 16), int(table[2], 16)
    image = bytearray(path.read_bytes())
    for info in range(start + SYMBOL_INFO_OFFSET, start + size, SYMBOL_SIZE):
        if image[info] >> 4 == STB_GNU_UNIQUE:
            image[info] = STB_WEAK << 4 | image[info] & 0xF
    path.write_bytes(image)


def add_libraries(tree: Path, environment: Path) -> set[Path]:
    folder = tree / "lib/smolder"
    ours = elf_files(tree)
    wanted = [*OPENED, *(name for path in ours for name in needed_by(path))]
    sources: dict[str, Path] = {}
    while wanted:
        name = wanted.pop()
        if name not in sources:
            sources[name] = (environment / "lib" / name).resolve(strict=True)
            wanted += needed_by(sources[name])
    for name, source in sources.items():
        copy = shutil.copyfile(source, folder / own_name(name))
        output_of("strip", "--strip-debug", copy)
        make_unique_symbols_weak(copy)
        output_of("patchelf", "--set-soname", own_name(name), copy)
        relink(copy, folder)
    for source in ZYDIS:
        shutil.copyfile(source, folder / source.name)
    for path in ours:
        relink(path, folder)
    return {source.relative_to(environment.resolve()) for source in sources.values()}


def distribution() -> str:
    return platform.freedesktop_os_release()["PRETTY_NAME"]


def add_licences(tree: Path, environment: Path, used: set[Path]) -> None:
    folder = tree / "share/doc/smolder/licences"
    lines = ["The licences of the libraries in lib/smolder are in this folder. Unless its line says",
             "otherwise, each is conda-forge's build, renamed, and conda-forge has its source and recipe.", ""]
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if not used & set(map(Path, package["files"])):
            continue
        texts = [environment / path for path in package["files"] if "share/licenses/" in path]
        texts += Path(package["extracted_package_dir"], "info/licenses").glob("*")
        if not texts:
            sys.exit(f"{package['name']} comes with no licence text")
        if "GCC-exception" in package["license"]:  # which comes without the licence itself
            texts.append(Path("/usr/share/common-licenses/GPL-3"))
        (folder / package["name"]).mkdir(parents=True)
        output_of("cp", "-r", *texts, folder / package["name"])
        lines.append(f"{package['name']} {package['version']} {package['build']}: {package['license']}")
    for credits in sorted((environment / "credits").glob("*")):
        shutil.copytree(credits, folder / credits.name)
        version = (credits / "version").read_text().strip()
        lines.append(f"{credits.name} is built from {distribution()}'s source package, version {version}")
    for name, debian_package in FROM_DEBIAN.items():
        shutil.copyfile(f"/usr/share/doc/{debian_package}/copyright", folder / name)
        lines.append(f"{name} is Debian's build: see the file of that name")
    (folder / "README").write_text("\n".join(lines) + "\n")


def as_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def check_floor(tree: Path, floor: str) -> None:
    for path in elf_files(tree):
        for version in re.findall(r"Name: GLIBC_(\S+)", output_of("readelf", "--version-info", path)):
            if not version[0].isdigit() or as_numbers(version) > as_numbers(floor):
                sys.exit(f"{path.relative_to(tree)} needs GLIBC_{version}, and the floor is {floor}")


def main() -> None:
    tree, environment = Path(sys.argv[1]), Path(sys.argv[2])
    add_licences(tree, environment, add_libraries(tree, environment))
    check_floor(tree, sys.argv[3])


if __name__ == "__main__":
    main()
