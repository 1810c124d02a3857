"""Sets that know when their order is being relied on.

The order of a set of strings differs from run to run, and comparing two runs would miss that
half the time. So the program's sets are replaced with subclasses that give up when they are
walked, unless the walk cannot show the order.
"""

from __future__ import annotations

import ast
import copy
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import guards

PURE = {"len", "str", "int", "float", "abs", "round", "tuple", "bool", "isinstance"}
ORDER_BLIND = {"sorted", "set", "frozenset", "any", "all", "min", "max"}
SET_OPERATORS = (ast.Sub, ast.BitOr, ast.BitAnd, ast.BitXor)
OPERATORS = "__or__ __and__ __sub__ __xor__ __ror__ __rand__ __rsub__ __rxor__"
COMBINERS = f"{OPERATORS} union intersection difference symmetric_difference copy"
UPDATERS = "__init__ __ior__ __ixor__ update symmetric_difference_update"


def members(values: Any) -> Any:
    """The members of one of our sets, with no questions asked. Anything else as it is."""
    return list(values.base.__iter__(values)) if type(values) in TRACKED.values() else values


def has_known_order(values: Any) -> bool:
    items = members(values)
    # Integers hash to themselves, so their order is the same wherever the set is built the same way.
    return len(items) < 2 or all(type(item) is int and (not values.copied or 0 <= item < 8) for item in items)


def check_order(values: Any) -> None:
    if not has_known_order(values):
        guards.give_up("it depends on the order of a set, which differs from run to run")


class Walks:
    """Counts the sets that comprehensions have walked in an order that the container need not share."""

    count = 0


def walk(values: Any) -> Any:
    Walks.count += type(values) in TRACKED.values() and not has_known_order(values)
    return members(values)


def tracked(values: Any) -> Any:
    if type(values) not in TRACKED:
        return values
    ours = TRACKED[type(values)](values)
    ours.copied = True
    return ours


def filled(walks_before: int, values: Any) -> Any:
    """In a set that was filled by such a walk, even integers lie in no known order."""
    if type(values) in TRACKED.values():
        values.copied |= Walks.count > walks_before
    return values


def make_tracked(base: Any) -> Any:
    class Kind(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, base)

    def ordered(name: str) -> Callable[..., object]:
        def method(self: Any) -> object:
            check_order(self)
            return getattr(base, name)(self)

        return method

    def combining(name: str) -> Callable[..., object]:
        return lambda self, *others: tracked(getattr(base, name)(self, *others))

    def updating(name: str) -> Callable[..., object]:
        def method(self: Any, *others: Any) -> object:
            self.copied |= any(type(other) in TRACKED.values() and other.copied for other in others)
            return getattr(base, name)(self, *others) if base is set else None

        return method

    def show(self: Any) -> str:
        if self and sys._getframe(1).f_globals.get("__name__") == "pprint":
            guards.give_up("it pretty-prints a set, which is laid out differently here")
        inner = ", ".join(map(repr, self))
        return f"{{{inner}}}" if self and base is set else f"{base.__name__}({inner and f'{{{inner}}}'})"

    methods: dict[str, object] = {name: combining(name) for name in COMBINERS.split()}
    methods |= {name: updating(name) for name in UPDATERS.split() if hasattr(base, name)}
    methods |= {name: ordered(name) for name in ("__iter__", "pop") if hasattr(base, name)}
    return Kind(
        base.__name__, (base,), methods | {"__repr__": show, "__module__": "builtins", "base": base, "copied": False}
    )


TRACKED: dict[type, Any] = {base: make_tracked(base) for base in (set, frozenset)}


def ranking(real: Callable[..., Any]) -> Callable[..., Any]:
    """`sorted`, `min` or `max`, which show a set's order only through ties."""

    def rank(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and type(arguments[0]) in TRACKED.values():
            items = members(arguments[0])
            keys = sorted(map(options.get("key") or (lambda item: item), items))
            if all(a < b for a, b in zip(keys, keys[1:])):
                return real(items, **options)
        return real(*arguments, **options)

    return rank


def blind(real: Callable[[Iterable[object]], bool]) -> Callable[[Iterable[object]], bool]:
    return lambda values: real(members(values))


def call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def has_effects(node: ast.AST) -> bool:
    def is_pure(callee: ast.expr) -> bool:
        if isinstance(callee, ast.Attribute):
            return callee.attr == "get" or hasattr(str, callee.attr)
        return isinstance(callee, ast.Name) and callee.id in PURE

    nodes: Iterator[ast.AST] = ast.walk(node)
    return any(
        isinstance(n, (ast.Await, ast.NamedExpr)) or (isinstance(n, ast.Call) and not is_pure(n.func)) for n in nodes
    )


def ignore_order(node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> None:
    """Lets a comprehension walk sets freely, when nothing that it does can show their order."""
    if not any(map(has_effects, [node.elt, *(test for clause in node.generators for test in clause.ifs)])):
        for clause in node.generators:
            clause.iter = call("__members__", clause.iter)


class Rewrite(ast.NodeTransformer):
    def __init__(self, tree: ast.AST) -> None:
        self.has_views = any(getattr(node, "attr", "") in ("keys", "items") for node in ast.walk(tree))

    def visit_Set(self, node: ast.Set) -> ast.AST:
        return call("__tracked__", self.generic_visit(node))  # type: ignore[arg-type]

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        ignore_order(node)
        return call("__tracked__", self.generic_visit(node))  # type: ignore[arg-type]

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        # The keys of a dict combine into a plain set.
        return call("__tracked__", node) if isinstance(node.op, SET_OPERATORS) else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.AST]:
        # Reading the target again is not free of effects, so only where the keys of a dict could be in it.
        is_suspect = isinstance(node.target, ast.Name) or (self.has_views and not has_effects(node.target))
        self.generic_visit(node)
        if not (isinstance(node.op, SET_OPERATORS) and is_suspect):
            return node
        value = copy.copy(node.target)
        value.ctx = ast.Load()
        track = ast.If(call("__is_plain_set__", value), [ast.Assign([node.target], call("__tracked__", value))], [])
        return [node, ast.copy_location(track, node)]

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if len(node.args) == 1 and isinstance(inner := node.args[0], (ast.GeneratorExp, ast.ListComp)):
            counts = name == "sum" and isinstance(inner.elt, ast.Constant)
            if counts or (name in ORDER_BLIND and all(word.arg != "key" for word in node.keywords)):
                ignore_order(inner)
            if name in ("set", "frozenset"):
                return call("__filled__", call("__walks__"), self.generic_visit(node))  # type: ignore[arg-type]
        return self.generic_visit(node)


def rewrite(tree: ast.Module) -> ast.AST:
    rewritten: ast.AST = Rewrite(tree).visit(tree)
    return rewritten


BUILTINS: dict[str, object] = {
    "set": TRACKED[set],
    "frozenset": TRACKED[frozenset],
    "__tracked__": tracked,
    "__is_plain_set__": lambda value: type(value) in TRACKED,
    "__filled__": filled,
    "__walks__": lambda: Walks.count,
    "__members__": walk,
    **{real.__name__: guards.stand_in(real, ranking(real)) for real in (sorted, min, max)},
    **{real.__name__: guards.stand_in(real, blind(real)) for real in (any, all)},
}


def install() -> None:
    """`reduce` combines the keys of dicts out of sight of the rewrite."""
    real: Any = functools.reduce

    def reduce(*arguments: object) -> object:
        result = real(*arguments)
        return tracked(result) if sys._getframe(1).f_code.co_filename == guards.FILE else result

    functools.reduce = guards.stand_in(real, reduce)
