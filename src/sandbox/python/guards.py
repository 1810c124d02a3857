"""Notices when a program leans on something that differs between here and the container.

These guards are about honesty, not safety: the operating system does the confining. A guard
ends the run on the spot, so the program cannot catch it and carry on.
"""

from __future__ import annotations

import _thread
import ast
import asyncio
import builtins
import contextlib
import ctypes
import datetime
import gc
import importlib
import json
import opcode
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

FILE = "<cell>"
CLOCK = "it reads the clock"
RANDOMNESS = "it uses unseeded randomness"
FILES = "it uses the container's files"
MACHINE = "it looks at the machine that it runs on"
TIMING = "the order in which its tasks finish depends on timing"
INSTALLATION = tuple(os.path.join(path, "") for path in sys.path if path)
ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")
SQL_CLOCK = re.compile(
    r"(?i)\bcurrent_(date|time)|\b((date|time|datetime|julianday|unixepoch)\s*\(|strftime\s*\(\s*('[^']*'|[^,()]*))\s*\)"
)
REFUSED_EVENTS = ("socket.", "subprocess.", "os.", "shutil.", "ctypes.", "tempfile.", "builtins.input")
OTHER_PYTHON = f"this is Python {sys.version_info[0]}.{sys.version_info[1]}, and the container has 3.11"
#: Errors about the data, which no change to the language or its library brings about.
SAME_IN_EVERY_PYTHON = (LookupError, json.JSONDecodeError, ZeroDivisionError, TimeoutError, StopIteration, SystemExit)


class State:
    stop: Callable[[str], NoReturn] | None = None
    is_containers_python = sys.version_info[:2] == (3, 11)
    #: Modules read clocks and files as they load, and that is not the program's doing.
    importing = 0
    #: Those that the code so far has named, of the ones that read the clock from C.
    libraries: set[str] = set()  # noqa: RUF012
    #: Generators that nobody seeded, each with a way to read its state and what that was.
    unseeded: dict[str, tuple[Callable[[], object], object]] = {}  # noqa: RUF012


def give_up(reason: str) -> NoReturn:
    stop, State.stop = State.stop, None
    if stop:
        stop(reason)
    raise RuntimeError(reason)


def trip(reason: str) -> None:
    if State.stop and not State.importing:
        give_up(reason)


def stand_in(real: Callable[..., Any], replacement: Callable[..., Any]) -> Any:
    """Passes for the real one with libraries that know `max` by sight. A function would also turn into a method."""

    class StandIn:
        __call__ = staticmethod(replacement)
        __doc__ = real.__doc__

        def __deepcopy__(self, _: object) -> object:
            return self

        def __getattr__(self, name: str) -> object:
            return getattr(real, name)

        def __eq__(self, other: object) -> bool:
            return other is self or other is real

        def __hash__(self) -> int:
            return hash(real)

        def __repr__(self) -> str:
            return repr(real)

    StandIn.__name__ = type(real).__name__
    return StandIn()


def guarded(real: Callable[..., Any], reason: str, when: Callable[..., bool] = lambda *_, **__: True) -> Any:
    def check(*arguments: object, **keywords: object) -> object:
        if State.stop and when(*arguments, **keywords):
            trip(reason)
        return real(*arguments, **keywords)

    return stand_in(real, check)


def guard(owner: object, names: str, reason: str, when: Callable[..., bool] = lambda *_, **__: True) -> None:
    for name in names.split():
        if hasattr(owner, name):
            setattr(owner, name, guarded(getattr(owner, name), reason, when))


def guard_class_method(owner: type, name: str) -> None:
    """Replaces a method of a built-in class, which `setattr` refuses to do."""
    members = gc.get_referents(owner.__dict__)[0]
    real = members[name]

    def method(cls: Any, /, *arguments: object, **keywords: object) -> object:
        trip(CLOCK)
        return real(cls, *arguments, **keywords)

    members[name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def is_foreign(path: object = None, *_: object, **__: object) -> bool:
    text = os.fspath(path) if isinstance(path, (str, os.PathLike)) else ""
    return not (isinstance(text, str) and text.startswith(INSTALLATION))


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir"):
        if is_foreign(arguments[0]) or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            trip(FILES)
    elif event == "sqlite3.connect" and arguments[0] != ":memory:":
        trip(FILES)
    elif event.startswith(REFUSED_EVENTS):
        trip(f"it uses {event}, which the sandbox refuses")


def guard_imports() -> None:
    bootstrap: Any = importlib._bootstrap
    load = bootstrap._find_and_load

    def find_and_load(name: str, importer: object) -> object:
        State.importing += 1
        try:
            return load(name, importer)
        except Exception:
            caller = sys._getframe(1).f_code.co_filename
            # Libraries try optional modules all the time, but pandas then blames the program.
            if State.stop and State.importing == 1 and (not caller.startswith(INSTALLATION) or "importlib" in caller):
                give_up(f"it needs the module {name}, which is not available here")
            raise
        finally:
            State.importing -= 1

    bootstrap._find_and_load = find_and_load


def install() -> None:
    """Before other modules are loaded, so that they too pick up the guarded functions."""
    guard(time, "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns", CLOCK)
    guard(time, "process_time process_time_ns thread_time clock_gettime clock_gettime_ns", CLOCK)
    guard(time, "localtime gmtime ctime asctime", CLOCK, lambda moment=None: moment is None)
    guard(time, "strftime", CLOCK, lambda *arguments: len(arguments) < 2)
    for owner, name in [(datetime.datetime, "now"), (datetime.datetime, "utcnow"), (datetime.date, "today")]:
        guard_class_method(owner, name)
    guard(os, "urandom getrandom", RANDOMNESS)
    guard(random, "_urandom", RANDOMNESS)
    guard(os, "stat lstat access readlink statvfs", FILES, is_foreign)
    guard(os, "getcwd getpid getppid getuid getlogin uname cpu_count times", MACHINE)
    guard(asyncio, "as_completed wait", TIMING)
    for owner_module in (_thread, sys.modules["threading"]):
        guard(owner_module, "start_new_thread _start_new_thread _start_joinable_thread", "it starts threads")
    seed = random.Random.seed

    def checked_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        if a is None:
            trip(RANDOMNESS)
        seed(self, a, version)

    random.Random.seed = checked_seed  # type: ignore[method-assign]
    guard_imports()


def watch_generator(module: Any, state: Callable[[], object]) -> None:
    seed = module.seed

    def checked_seed(value: object = None, *rest: object) -> None:
        check_randomness()
        if value is None:
            give_up(RANDOMNESS)
        State.unseeded.pop(module.__name__, None)
        seed(value, *rest)

    State.unseeded[module.__name__] = (state, state())
    module.seed = checked_seed


def check_randomness() -> None:
    if any(state() != before for state, before in State.unseeded.values()):
        give_up(RANDOMNESS)


def arm(stop: Callable[[str], NoReturn]) -> None:
    watch_generator(random, random.getstate)
    if numpy_random := sys.modules.get("numpy.random"):
        watch_generator(numpy_random, lambda: (numpy_random.get_state()[1].tobytes(), numpy_random.get_state()[2:]))
    time.sleep = lambda _: None
    suppress = contextlib.suppress.__exit__

    def checked_suppress(self: Any, kind: Any, error: BaseException | None, trace: Any) -> bool:
        if not State.importing and sys._getframe(1).f_code.co_filename == FILE:
            check_exception(error)
        return suppress(self, kind, error, trace)

    contextlib.suppress.__exit__ = checked_suppress  # type: ignore[method-assign]
    sys.addaudithook(audit)
    State.stop = stop


def check_source(source: str, tree: ast.AST) -> None:
    """For what reaches the machine from C, where no guard can see it."""
    State.libraries.update(re.findall(r"\b(?:numpy|pandas|sqlite3)\b", source))
    uses_one = r"\b(numpy|pandas|sqlite3|np|pd|execute\w*|read_sql\w*|to_datetime|Timestamp|datetime64)\b"
    if State.libraries and re.search(uses_one, source) and re.search(r"""(?i)['"](now|today)['"]""", source):
        give_up(CLOCK)
    for node in ast.walk(tree) if "sqlite3" in State.libraries else ():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            if re.search(r"(?i)\brandom(blob)?\s*\(", node.value):
                give_up(RANDOMNESS)
            if SQL_CLOCK.search(node.value) and not node.value.isidentifier():
                give_up(CLOCK)
    if re.search(
        r"\b(environ|getenv|__version__|sys\.(version|platform|path|argv|executable|modules|stdin|getsizeof)|platform\.\w+\(|traceback\.)",
        source,
    ):
        give_up(MACHINE)
    if not State.is_containers_python and (used := re.search(r"\b(?:import|from) (calendar|enum)\b", source)):
        give_up(f"{used[1]} prints differently between versions; {OTHER_PYTHON}")


def check_text(text: str) -> None:
    if ADDRESS.search(text):
        give_up("it shows a memory address")


def is_raised_on_purpose(error: BaseException) -> bool:
    """Whether it comes from a `raise` in the program itself."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    if trace is None or (code := trace.tb_frame.f_code).co_filename != FILE:
        return False
    return opcode.opname[code.co_code[trace.tb_lasti]] == "RAISE_VARARGS"


def check_exception(error: BaseException | None) -> None:
    """An error that the sandbox caused must never be shown as the program's."""
    if isinstance(error, (MemoryError, RecursionError)):
        give_up("it needs more memory or stack than the sandbox has")
    if isinstance(error, ImportError) or (isinstance(error, OSError) and error.errno):
        give_up(f"it needs something that is not available here ({error})")
    if error and not (
        State.is_containers_python or isinstance(error, SAME_IN_EVERY_PYTHON) or is_raised_on_purpose(error)
    ):
        give_up(f"it meets {error!r} here, but {OTHER_PYTHON}")
    for inner in getattr(error, "exceptions", ()):
        check_exception(inner)


def parsed(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:
        return ast.Pass()


def globals_bound(node: ast.AST, is_local: bool = False) -> Iterator[str]:
    if isinstance(node, ast.Global):
        yield from node.names
    elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        yield from dir(importlib.import_module(node.module or "builtins"))
    elif isinstance(node, ast.Name):
        yield from [] if is_local or isinstance(node.ctx, ast.Load) else [node.id]
    elif not is_local:
        yield getattr(node, "asname", None) or getattr(node, "name", None) or ""
    has_scope = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda))
    for child in ast.iter_child_nodes(node):
        yield from globals_bound(child, is_local or has_scope)


def check_lost_code(lost: list[str], code: str) -> None:
    """Earlier blocks could not be run, so whatever they may have changed is out of bounds."""
    if not lost:
        return
    built_in = {node.id for node in ast.walk(parsed(code)) if isinstance(node, ast.Name)} & vars(builtins).keys()
    for source in lost:
        if re.search(
            r"getcontext|set_option|\.options\.|set_printoptions|setlocale|setrecursionlimit|sys\.stdout\s*=", source
        ):
            give_up("an earlier code block changed settings, and cannot be run here")
        for name in sorted(built_in.intersection(globals_bound(parsed(source)))):
            give_up(f"`{name}` may come from an earlier code block that cannot be run here")
    if re.search(r"\b(globals|locals|vars|dir)\(\)", code):
        give_up("it looks for variables of an earlier code block that cannot be run here")


class Watch(ast.NodeTransformer):
    """Makes every `except` first show us what it caught."""

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        node.body.insert(0, ast.Expr(ast.Call(ast.Name("__caught__", ast.Load()), [], [])))
        return self.generic_visit(node)


def checked_sum(values: Any, /, start: Any = 0) -> Any:
    """From 3.12, Python adds floats more exactly than the container does."""
    for value in values:
        start = start + value
    return start


BUILTINS: dict[str, object] = {
    "__caught__": lambda: check_exception(sys.exc_info()[1]),
    "id": guarded(id, "it uses a memory address"),
    "hash": guarded(hash, "it uses a hash, which differs from run to run", lambda value: not isinstance(value, int)),
} | ({"sum": stand_in(sum, checked_sum)} if sys.version_info >= (3, 12) else {})
