"""The two native libraries load into any program, whatever C++ runtime it was built with."""

import re
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from inspector.installation import LIBRARY, PRELOAD
from support.environments import conda
from support.hosts import exported_names
from support.preloaded import alone_and_observed

each_library = pytest.mark.parametrize("library", [LIBRARY, PRELOAD], ids=lambda path: path.name)
# It prints the C++ runtimes in its process, after an exception has passed through one.
PROGRAM = r"""
#include <link.h>
#include <cstdio>
#include <cstring>
#include <new>
int main(int count, char**) {
  try {
    std::printf("%p\n", operator new(static_cast<unsigned long>(count) << 60));
  } catch (const std::bad_alloc&) {
    std::puts("caught");
  }
  dl_iterate_phdr([](dl_phdr_info* each, unsigned long, void*) {
    if (std::strstr(each->dlpi_name, "c++")) std::puts(each->dlpi_name);
    return 0;
  }, nullptr);
}
"""


@each_library
def test_it_needs_only_the_c_library_and_the_unwinder(library):
    with library.open("rb") as file:
        tags = ELFFile(file).get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        needed = {re.split(r"\.so|-linux", tag.needed)[0] for tag in tags}
    assert {"libc"} <= needed <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "ld"}


@each_library
def test_it_exports_nothing_of_its_cpp_runtime(library):
    names = exported_names(library)
    of_cpp = {name for name in names if name.startswith(("_Z", "__cxa", "__gxx", "_Unwind"))}
    # The preloaded one interposes new and delete, and passes each call to the program's runtime.
    ours = r"_Z\w{0,2}NK?10allocscope" + "|_Z(n[wa]|d[la])" * (library == PRELOAD)
    assert of_cpp and [name for name in of_cpp if not re.match(ours, name)] == []


@pytest.mark.parametrize(
    "runtime",
    ["static", *(pytest.param(name, marks=pytest.mark.verify) for name in ("libcxx", "libstdcxx"))],
)
def test_a_program_keeps_its_own_cpp_runtime(tmp_path, runtime):
    flags = ["-static-libstdc++", "-static-libgcc"]
    if runtime != "static":
        folder = conda(runtime) / "lib"
        library = folder / ("libc++abi.so.1" if runtime == "libcxx" else "libstdc++.so.6")
        flags = ["-nodefaultlibs", library, "-lgcc_s", "-lc", f"-Wl,-rpath,{folder}"]
    command = ["c++", "-x", "c++", "-", "-x", "none", "-o", tmp_path / "program", *flags]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    trace, *_ = alone_and_observed(tmp_path, "./program")
    assert trace.complete and trace.event_count
