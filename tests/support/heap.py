"""Builds the programs that test the heap sampler, and reads their sites."""

import subprocess

from inspector.trace.vocabulary import Account
from support.programs import PROGRAMS

MIB = 1 << 20


def build(source, output, *flags):
    language = "c" if source.endswith(".c") else "c++"
    command = ["c++", "-x", language, "-O1", "-pthread", PROGRAMS / source, "-o", output, *flags]
    subprocess.run(command, check=True)
    return output


def bytes_of(memory, text, account=Account.HEAP):
    return sum(s.bytes for s in memory.sites if s.account == account and text in s.title)
