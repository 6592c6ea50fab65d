"""Rewrite a copy of simd's kernels so that a number chooses one of many faults while they run.

One build then serves for all the mutants. With the number at 0 the kernels are unchanged.
"""

import ast
import copy
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

#: The library is linked with these: the fault that is on, and which sites have been reached.
VARIABLES = "long long logesp_mutant; char logesp_reached[4096];"
_SWITCH = """
from llvmlite import binding, ir
from numba.core import types
from logesp._methods.simd.intrinsic import I8, I64, always, returns
from logesp._methods.simd.jit import inline

for name in ("logesp_mutant", "logesp_reached"):
    binding.add_symbol(name, 1)  # Numba links what it compiles, although it will never run it.

@returns(always(types.boolean))
def is_on(b, site):
    mutant, reached = (
        b.module.globals.get(name) or ir.GlobalVariable(b.module, kind, name)
        for name, kind in (("logesp_mutant", I64), ("logesp_reached", I8))
    )
    b.store(I8(1), b.gep(reached, [site]))
    return b.icmp_signed("==", b.load(mutant), site)

@inline
def either(is_on, mutated, original):
    return mutated if is_on else original
"""
_COMPARISONS: dict[type, Any] = {
    ast.Lt: (ast.LtE, ast.Gt),
    ast.LtE: (ast.Lt, ast.GtE),
    ast.Gt: (ast.GtE, ast.Lt),
    ast.GtE: (ast.Gt, ast.LtE),
    ast.Eq: (ast.LtE, ast.GtE),
}
_OPPOSITES: dict[type, type] = {ast.Add: ast.Sub, ast.Sub: ast.Add}
#: Their second argument is an index.
_ACCESSES = {f"vector.{name}" for name in ("load", "load_before", "offset", "store", "store_before")}


class Site(NamedTuple):
    kind: str
    file: Path
    node: Any
    #: ``rewrite(node, is_on)`` gives what replaces the node, which may hold other sites by then.
    rewrite: Callable[[Any, ast.expr], Any]
    description: str


def _either(is_on: ast.expr, mutated: ast.expr, original: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("either"), [is_on, mutated, original], [])


def _operator(new: Any, node: Any, is_on: ast.expr) -> Any:
    mutated = copy.deepcopy(node)
    if isinstance(node, ast.Compare):
        mutated.ops = [new()]
    else:
        mutated.op = new()
    return ast.If(is_on, [mutated], [node]) if isinstance(node, ast.stmt) else _either(is_on, mutated, node)


def _faults(function: ast.FunctionDef, rng: random.Random) -> Iterator[tuple[str, Any, Any, str]]:
    """Each node that can take a fault without changing any type, with how it is rewritten."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    parts = [node for statement in function.body for node in ast.walk(statement)]
    exponents = [node for node in parts if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)]
    in_powers = {part for power in exponents for part in ast.walk(power)}

    def has_old_value(target: ast.expr) -> bool:
        if not isinstance(target, ast.Name):
            return all(map(has_old_value, target.elts)) if isinstance(target, ast.Tuple) else True
        earlier = {name.id for name in names if name.lineno < target.lineno}
        return target.id in earlier | {each.arg for each in function.args.args}

    for node in parts:
        indices: list[ast.expr] = []
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _COMPARISONS:
            new = rng.choice(_COMPARISONS[type(node.ops[0])])
            yield "comparison", node, partial(_operator, new), new.__name__
        elif isinstance(node, ast.BinOp | ast.AugAssign) and type(node.op) in _OPPOSITES:
            yield "sign", node, partial(_operator, _OPPOSITES[type(node.op)]), "the other sign"
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and node not in in_powers:
            yield "sign", node, lambda own, is_on: _either(is_on, own.operand, own), "no minus"
        elif isinstance(node, ast.Constant) and isinstance(node.value, float) and node not in in_powers:
            other = ast.Constant(node.value * rng.choice((0.5, 2)) or 1.0)
            yield "constant", node, lambda own, is_on, new=other: _either(is_on, new, own), ast.unparse(other)
        elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name | ast.Attribute):
            indices = [node.slice]
        elif isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            indices = node.args[:2] if called == "range" else node.args[1:2] * (called in _ACCESSES)
        for index in indices:
            step = rng.choice((ast.Add, ast.Sub))
            yield (
                "index",
                index,
                lambda own, is_on, op=step: ast.BinOp(own, op(), is_on),
                f"{step.__name__} 1",
            )
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        is_update = isinstance(node, ast.Assign) and all(map(has_old_value, node.targets))
        if is_call or is_update or isinstance(node, ast.AugAssign):
            yield "statement", node, lambda own, is_on: ast.If(is_on, [ast.Pass()], [own]), "dropped"


def _is_kernel(node: ast.stmt) -> bool:
    """The rest is plain Python, or builds LLVM's instructions."""
    if not isinstance(node, ast.FunctionDef):
        return False
    decorators = {*map(ast.unparse, node.decorator_list)}
    return bool(decorators & {"inline", "kernel", "macro"}) or ast.unparse(node.args) == "batch: Batch"


def plant(folder: Path, count: int, rng: random.Random) -> list[Site]:
    """Rewrite the kernels in this folder. The sites are numbered from 1, and take the kinds in turn."""
    files = [file for file in sorted(folder.rglob("*.py")) if "simd.jit import" in file.read_text("utf-8")]
    trees, by_kind = {file: ast.parse(file.read_text("utf-8")) for file in files}, dict[str, list[Site]]()
    for file, tree in trees.items():
        functions: Any = filter(_is_kernel, tree.body)
        for kind, node, rewrite, change in (each for own in functions for each in _faults(own, rng)):
            where = f"{file.relative_to(folder)}:{node.lineno}: {ast.unparse(node)[:70]} → {change}"
            by_kind.setdefault(kind, []).append(Site(kind, file, node, rewrite, where))
    drawn = [rng.sample(own, min(len(own), count)) for own in by_kind.values()]
    sites = [site for turn in zip(*drawn, strict=False) for site in turn][:count]

    # An operator's rewriting must see the operator itself, so it goes first.
    numbered = sorted(enumerate(sites, 1), key=lambda pair: pair[1].kind in ("index", "statement"))

    class Planter(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            rewritten = self.generic_visit(node)
            for number, site in (pair for pair in numbered if pair[1].node is node):
                rewritten = site.rewrite(rewritten, ast.parse(f"is_on({number})", mode="eval").body)
            return rewritten

    for file in {site.file for site in sites}:
        text = ast.unparse(ast.fix_missing_locations(Planter().visit(trees[file])))
        file.write_text(f"from logesp._methods.simd.switch import either, is_on\n{text}", "utf-8")
    (folder / "switch.py").write_text(_SWITCH)
    return sites
