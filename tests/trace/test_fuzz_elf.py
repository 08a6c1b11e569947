"""A damaged library or model costs its names, and never the recording or much time or memory."""

import json
import random
import struct
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from support import fuzzing
from support.cli import python
from support.programs import write_model

SOURCE = """namespace shop {
template <class T> T grow(T by) { return by + 1; }
}
extern "C" int f(int by) { return shop::grow(by); }
"""
# The caps are on top of what the imports took. It prints the longest time, and the names found.
NAMING = """
import json, os, resource, sys, time
import inspector.trace.symbols, msgspec
from inspector.trace.defining import extended
from inspector.trace.info import Note
from inspector.trace.site_table import SiteTable

folder, addresses = sys.argv[1], json.loads(sys.argv[2])
data = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (data + (1 << 30),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for name in sorted(os.listdir(folder)):
    print(name, file=sys.stderr, flush=True)
    note = {
        "modules": [[f"{folder}/{name}", "abcd"]],
        "frames": [[1, address, "", ""] for address in addresses],
        "memory_sites": [{"account": 3, "model": f"{folder}/{name}", "block_bytes": 1 << 20}],
    }
    start = time.process_time()
    table = extended(SiteTable(), msgspec.convert(note, Note), time.time_ns())
    seconds = time.process_time() - start
    stored = msgspec.json.decode(msgspec.json.encode(table), type=SiteTable)
    peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) << 10
    assert seconds < 3 and peak < 400 << 20, (seconds, peak)
    print(json.dumps([stored.frames[0].line, stored.sites[0].content]))
"""


@pytest.fixture(
    params=["quick", pytest.param("long", marks=[pytest.mark.verify, pytest.mark.timeout(1800)])]
)
def seeds(request):
    """With GCC 12, seeds 414 and 855 give negative lines."""
    return [*range(25), 414, 855] if request.param == "quick" else range(25, 3000)


def named(folder, files, addresses):
    """For each file, the line of the first address and what a block of 1 MiB is taken to hold."""
    folder.mkdir()
    for number, data in enumerate(files):
        (folder / f"{number:05}").write_bytes(data)
    return list(map(json.loads, python(NAMING, folder, addresses).stdout.splitlines()))


def library(folder, *flags):
    """Its bytes, the ranges of them that are read by name, and an address in each function."""
    (folder / "shop.cpp").write_text(SOURCE)
    path = folder / "libshop.so"
    command = ["c++", "-shared", "-fPIC", "-Wl,--build-id=0xabcd", *flags, folder / "shop.cpp"]
    subprocess.run([*command, "-o", path], check=True)
    with path.open("rb") as file:
        elf = ELFFile(file)
        parts = {
            section.name: (section["sh_offset"], section["sh_size"])
            for section in elf.iter_sections()
            if section.name.endswith(("tab", "build-id")) or section.name.startswith(".debug")
        }
        parts["header"] = 0, 64
        parts["segments"] = elf["e_phoff"], elf["e_phnum"] * elf["e_phentsize"]
        parts["sections"] = elf["e_shoff"], elf["e_shnum"] * elf["e_shentsize"]
        symbols = elf.get_section_by_name(".symtab").iter_symbols()
        addresses = [s["st_value"] + 1 for s in symbols if s.name == "f" or "grow" in s.name]
    return path.read_bytes(), parts, addresses


def damaged(data, parts, rng):
    """The damage keeps every offset, and is often an extreme value for a count or a size."""
    changed = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        start, size = rng.choice(parts)
        at = start + rng.randrange(min(size, rng.choice((64, size))))
        width = rng.choice((1, 1, 2, 4, 8))
        value = rng.choice((*fuzzing.NUMBERS, data[at] ^ 1 << rng.randrange(8)))
        at -= (at - start) % width
        changed[at : at + width] = (value % (1 << 8 * width)).to_bytes(width, "little")
    return bytes(changed)


@pytest.mark.parametrize("flags", ["-gdwarf-4", "-gdwarf-5", "-g -gz"])
def test_libraries(tmp_path, seeds, flags):
    data, parts, addresses = library(tmp_path, *flags.split())
    files = (damaged(data, list(parts.values()), random.Random(seed)) for seed in seeds)
    lines = [line for line, _ in named(tmp_path / "damaged", files, addresses)]
    assert 0 < lines.count(0) < len(seeds)


def test_a_list_of_files_that_claims_to_be_endless(tmp_path):
    data, parts, addresses = library(tmp_path, "-gdwarf-5")
    # After the fixed part of the header: entries with no field, and 2 ** 56 of them.
    at = parts[".debug_line"][0] + struct.calcsize("<IHBBI6B12B")
    endless = b"\0" + b"\x80" * 8 + b"\x01"
    files = [data, data[:at] + endless + data[at + len(endless) :]]
    assert [bool(line) for line, _ in named(tmp_path / "damaged", files, addresses)] == [1, 0]


def test_models(tmp_path, seeds):
    data = write_model(tmp_path / "model.onnx").read_bytes()
    parts = [(0, 200), (data.index(b"w2J") - 20, 30)]  # all that is not a tensor's data
    files = (damaged(data, parts, random.Random(seed)) for seed in seeds[:300])
    contents = [content for _, content in named(tmp_path / "damaged", files, [1])]
    assert 0 < contents.count(0) < len(contents)
