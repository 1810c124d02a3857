"""Waits for jobs on stdin, one JSON line each, and runs each in a fresh, confined child.

This process never runs a job's code. It has the common modules loaded, so a job
costs one fork.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import guards
import program

Json = dict[str, Any]
SECONDS = 5
MEMORY_BYTES = 2 << 30
REPORT_BYTES = 64 << 20
COMMON = ["collections", "csv", "datetime", "decimal", "itertools", "math", "re", "statistics"]
HEAVY = {"numpy": ["numpy.random"], "pandas": ["numpy.random", "pandas"]}
LIBC = ctypes.CDLL(None, use_errno=True)
monotonic = time.monotonic


class Filter(ctypes.Structure):
    """The kernel's `sock_fprog`."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def confine(setup: Json) -> None:
    """Takes from this process what its parent had to keep. Raises unless that worked."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS + 1, SECONDS + 1))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    if instructions := bytes(setup["seccomp"]):
        set_seccomp, filter_mode = 22, ctypes.c_ulong(2)
        bpf = Filter(len(instructions) // 8, instructions)
        if LIBC.prctl(set_seccomp, filter_mode, ctypes.byref(bpf)):
            raise OSError(ctypes.get_errno(), "seccomp")
    if setup["seatbelt"] and LIBC.sandbox_init(setup["seatbelt"].encode(), 0, None):
        raise OSError(ctypes.get_errno(), "Seatbelt")


def try_escape(probe: Json) -> Json:
    """One step of the self-test, with no guard in the way."""
    attempts: dict[str, Callable[[], object]] = {
        "nothing": lambda: None,
        "read": lambda: os.open(probe["path"], os.O_RDONLY),
        "write": lambda: os.open(probe["path"], os.O_WRONLY),
        "connect": lambda: socket.socket().connect(("127.0.0.1", probe["port"])),
        "spawn": lambda: os.fork() or os._exit(0),
    }
    with contextlib.suppress(OSError):
        attempts[probe["attempt"]]()
        return {"end": {"finished": {}}}
    return program.unsupported("the sandbox refused")


def child(job: Json, setup: Json, pipe: int) -> NoReturn:
    def tell(outcome: Json, end: str = "\n") -> None:
        data = memoryview((json.dumps(outcome) + end).encode())
        while data:
            data = data[os.write(pipe, data) :]

    def report(outcome: Json) -> NoReturn:
        # Only the last outcome has no line feed.
        tell(outcome, end="")
        os._exit(0)

    try:
        os.closerange(0, pipe)
        confine(setup)
        report(try_escape(job) if "attempt" in job else program.run(job, tell, report))
    except BaseException as error:  # noqa: BLE001 - a child must never return into the loop
        report(program.unsupported(f"the preview itself failed ({error!r})"))
    finally:
        os._exit(1)


def collect(pid: int, pipe: int) -> list[bytes]:
    """The child's outcomes. If it did not get to its last, that one says why."""
    data, deadline, why = bytearray(), monotonic() + SECONDS, ""
    while not why:
        if not select.select([pipe], [], [], max(0, deadline - monotonic()))[0]:
            why = f"it ran for more than {SECONDS} seconds"
        elif len(data) > REPORT_BYTES:
            why = "it made too much output"
        elif chunk := os.read(pipe, 1 << 20):
            data += chunk
        else:
            break
    os.kill(pid, signal.SIGKILL)
    *earlier, last = bytes(data).split(b"\n")
    if why or not last:
        if os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGSYS:
            why = "it needs the network, a process or something else that the sandbox refuses"
        last = json.dumps(program.unsupported(why or "it crashed in the sandbox")).encode()
    return [*earlier, last]


def preload(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def main(setup: Json) -> None:
    guards.install()
    preload(COMMON)
    for line in sys.stdin.buffer:
        job = json.loads(line)
        for word, names in HEAVY.items():
            if any(word in cell["code"] for cell in job.get("cells", [])):
                preload(names)
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            child(job, setup, writing)
        os.close(writing)
        sys.stdout.buffer.write(b"[" + b",".join(collect(pid, reading)) + b"]\n")
        sys.stdout.buffer.flush()
        os.close(reading)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
