"""C and C++ programs that use the engine through allocscope.h."""

import os
import shlex
import subprocess
from pathlib import Path

from elftools.elf.elffile import ELFFile

from inspector.installation import HEADER, LIBRARY


def compile_host(source: Path, folder: Path, *flags: str) -> Path:
    """Builds a .c or .cpp file into `folder`, with the C++ compiler alone."""
    language = ["-x", "c", "-std=c99"] if source.suffix == ".c" else ["-std=c++20"]
    program = folder / source.stem
    command = [*shlex.split(os.environ.get("CXX", "c++")), *language, str(source), "-x", "none"]
    command += ["-Wall", "-Wextra", "-Werror", f"-I{HEADER.parent}", "-o", str(program), *flags]
    command += [f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}"]
    command += ["-lallocscope", "-ldl", "-pthread"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return program


def run_host(program: Path, *arguments: object, status: int = 0) -> str:
    """What it printed."""
    command = [str(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert result.returncode == status, result.stderr
    return result.stdout


def exported_names(library: Path) -> set[str]:
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"}
