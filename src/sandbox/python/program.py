"""Runs code blocks on given results, up to the first call that has none."""

from __future__ import annotations

import ast
import asyncio
import builtins
import codecs
import io
import json
import sys
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar, NoReturn

import guards
import sets
from guards import FILE

Json = dict[str, Any]
OUTPUT_CHARS = 4 << 20


def unsupported(reason: str) -> Json:
    return {"end": {"unsupported": {"reason": reason}}}


def identity(name: str, arguments: object) -> str:
    return json.dumps([name, arguments], sort_keys=True)


class Output(io.StringIO):
    encoding = "utf-8"

    def reconfigure(self, *, encoding: str = "utf-8", **options: object) -> None:
        if codecs.lookup(encoding).name != "utf-8" or options.keys() - {"line_buffering", "write_through"}:
            guards.give_up("it changes how its output is encoded")

    def fileno(self) -> NoReturn:
        guards.give_up(guards.FILES)

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("buffer", "name", "mode", "write_through"):
            guards.give_up(f"it uses its output's `{name}`")
        raise AttributeError(name)

    def write(self, text: str) -> int:
        if self.tell() + len(text) > OUTPUT_CHARS:
            guards.give_up("it made too much output")
        guards.check_text(text)
        return super().write(text)


class Cell:
    """One code block: the results that it has, and what it has done so far."""

    def __init__(self, spec: Json, report: Callable[[Json], NoReturn]) -> None:
        self.spec, self.report = spec, report
        self.answers: dict[str, deque[tuple[int, Json]]] = defaultdict(deque)
        for number, answer in enumerate(spec["answers"]):
            self.answers[identity(answer["name"], answer["input"])].append((number, answer))
        self.stdout = Output()
        self.calls: list[Json] = []
        self.waiting: list[tuple[asyncio.Future[str], Json | None]] = []

    async def call(self, name: str, arguments: object, line: int | None) -> str:
        try:
            text = json.dumps(arguments, allow_nan=False)
        except (TypeError, ValueError):
            guards.give_up("it gives a tool an input that is not JSON")
        if not isinstance(arguments, dict):
            guards.give_up("it calls a tool with something other than one dict")
        guards.check_text(text)
        plain = json.loads(text)
        known = self.answers[identity(name, plain)]
        number, answer = known.popleft() if known else (None, None)
        printed = self.stdout.tell()
        self.calls.append({"name": name, "input": plain, "line": line, "answer": number, "printed": printed})
        result: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.waiting.append((result, answer))
        return await result

    def pause(self) -> None:
        """Nothing can run until results come, which the API sends all at once."""
        waiting, self.waiting = self.waiting, []
        if not waiting:
            guards.give_up("it waits for something that never happens")
        for result, answer in waiting:
            if answer is None or answer["result"] is None:
                self.report(self.outcome({"paused": {}}))
            if result.cancelled():
                guards.give_up("it cancels a call, and what the API does then depends on timing")
            elif answer["times_out"]:
                result.set_exception(TimeoutError(answer["result"]))
            else:
                result.set_result(answer["result"])

    def outcome(self, end: Json) -> Json:
        guards.check_randomness()
        # `gather` can hand the program an exception as a value, with no `except` to see it.
        while Loop.tasks:
            if (task := Loop.tasks.pop()).done() and not task.cancelled():
                guards.check_exception(task.exception())
        return {"end": end, "stdout": self.stdout.getvalue(), "calls": self.calls}

    def run(self, variables: Json) -> Json:
        sys.stdout, sys.stderr = self.stdout, Output()
        try:
            written = ast.parse(self.spec["code"], FILE)
            guards.check_source(self.spec["code"], written)
            tree = ast.fix_missing_locations(guards.Watch().visit(sets.rewrite(written)))
            code = compile(tree, FILE, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if awaitable := eval(code, variables):
                asyncio.run(awaitable)
        except BaseException as error:  # noqa: BLE001 - whatever the program raises is its outcome
            guards.check_exception(error)
            if not (isinstance(error, SystemExit) and not error.code):
                return self.outcome({"raised": describe(error)})
        if self.waiting:
            guards.give_up("it ends with calls still pending, and which are made depends on timing")
        return self.outcome({"finished": {}})


def describe(error: BaseException) -> Json:
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE]
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    guards.check_text(text)
    return {"error": text, "line": lines[-1] if lines else getattr(error, "lineno", None)}


class Loop(asyncio.BaseEventLoop):
    """An event loop with no clock and no I/O. When it would wait, the program has paused."""

    pause: Callable[[], None]
    tasks: ClassVar[list[asyncio.Task[Any]]] = []

    def __init__(self) -> None:
        super().__init__()
        self._selector = self

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        Loop.tasks.append(super().create_task(coro, **options))
        return Loop.tasks[-1]

    def select(self, timeout: float | None) -> list[object]:
        if timeout is None:
            Loop.pause()
        return []

    def time(self) -> float:
        if sys._getframe(1).f_code.co_filename == FILE:
            guards.give_up("it reads the clock")
        return 0.0

    def call_at(self, *_: object, **__: object) -> NoReturn:
        guards.give_up("it uses a timer, so what happens depends on timing")

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


async def sleep(delay: float, result: object = None, *, real: Any = asyncio.sleep) -> object:
    """A lone task can skip its wait. Among several, who wakes first is a matter of timing."""
    if delay > 0 and len(asyncio.all_tasks()) > 1:
        guards.give_up("tasks sleep side by side, so their order depends on timing")
    return await real(0, result)


class Builtins(dict[str, Any]):
    """Notices a name that the container may have and we do not."""

    tools_known = True

    def __missing__(self, name: str) -> NoReturn:
        if not self.tools_known or name in getattr(sys, "stdlib_module_names", [name]):
            guards.give_up(f"it uses `{name}`, which may be a tool or already defined in the container")
        raise KeyError(name)


def run(job: Json, tell: Callable[[Json], None], report: Callable[[Json], NoReturn]) -> Json:
    """`tell` gets the outcome of each cell but the last. `report` gets one that ends the run early."""
    current: list[Cell] = []

    def tool(name: str) -> Callable[..., Coroutine[Any, Any, str]]:
        def call(*arguments: object, **keywords: object) -> Coroutine[Any, Any, str]:
            caller = sys._getframe(1)
            line = caller.f_lineno if caller.f_code.co_filename == FILE else None
            return current[-1].call(name, arguments[0] if len(arguments) == 1 and not keywords else None, line)

        call.__name__ = name
        return call

    names = Builtins(vars(builtins) | sets.BUILTINS | guards.BUILTINS)
    # With earlier blocks lost, any undefined name may be one of theirs.
    names.tools_known = job["tools_known"] and not job["lost_code"]
    variables: Json = {"__name__": "__main__", "__builtins__": names}
    variables |= {name.replace("-", "_"): tool(name) for name in job["tools"]}
    asyncio.new_event_loop = asyncio.events.new_event_loop = Loop
    asyncio.get_event_loop_policy()._loop_factory = Loop  # type: ignore[attr-defined]
    asyncio.sleep = sleep  # type: ignore[assignment]
    Loop.pause = lambda: current[-1].pause()
    sets.install()
    guards.arm(lambda reason: report(unsupported(reason)))
    guards.check_lost_code(job["lost_code"], job["cells"][-1]["code"])

    def run_cell(spec: Json) -> Json:
        current.append(Cell(spec, report))
        return current[-1].run(variables)

    *earlier, last = job["cells"]
    for spec in earlier:
        tell(run_cell(spec))
    return run_cell(last)
