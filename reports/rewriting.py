"""The source of a model's `define`, specialised to one fit.

What the source takes from its set-up is settled in place: numbers become literals, branches that are not taken go,
shared priors become the PyMC calls that they stand for, and any other `declare` method is copied in as a function. The
rest stays a call on `setup`, which is just as exact. Only the model's own source is evaluated, never a user's text.
"""

import ast
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from types import ModuleType
from typing import Any

from ..models.base import Model
from ..models.linear import LinearSetup
from ..models.priors import Prior
from ..models.weights import Weights
from .literals import literal
from .spellings import declaration, short_literal, weights_lines

_UNKNOWN = object()


@dataclass
class _Script:
    """What the functions of one listing need beside their own lines."""

    imports: set[str] = field(default_factory=set)
    helpers: dict[tuple[str, str], ast.FunctionDef] = field(default_factory=dict)  # By the owner's path and the method.


def definition(model: Model, setup: Any) -> tuple[str, set[str]]:
    """The body of a function from `rows` to the PyMC model, and the imports that it needs."""
    script = _Script()
    owner, *parameters = inspect.signature(type(model).define).parameters
    known = {owner: (model, "spec"), parameters[0]: (setup, parameters[0])}
    body = "\n".join(map(ast.unparse, _Function(type(model).define, known, script).specialised().body))
    # A helper that always gave the same value has been replaced by that.
    helpers = {each.name: ast.unparse(each) for each in script.helpers.values()}
    used = "\n".join([*helpers.values(), body])
    parts = [*(source for name, source in helpers.items() if len(re.findall(rf"\b{name}\b", used)) > 1), body]
    names = [f"spec = {literal(model)}"] if re.search(r"\bspec\b", "".join(parts)) else []
    lines = [
        "# Posterity drops incomplete rows, and turns the formula into columns of numbers.",
        *names,
        f"{', '.join(parameters)} = {'spec' if names else literal(model)}.prepare(rows)",
    ]
    return "\n\n".join(["\n".join(lines), *parts]), script.imports


class _Function(ast.NodeTransformer):
    """`known` maps some of a function's parameters to their values, and to their names in the listing."""

    def __init__(self, function: Callable[..., Any], known: Mapping[str, tuple[Any, str]], script: _Script) -> None:
        source = textwrap.dedent(inspect.getsource(function))
        tree = ast.parse(source).body[0]
        if not isinstance(tree, ast.FunctionDef) or "super(" in source or function.__closure__:
            raise NotImplementedError
        self.tree, self.known, self.script, self.module = tree, dict(known), script, function.__globals__
        self.lines = [line.strip() for line in source.split("\n")]
        self.reads, self.stores = _names(tree), _names(tree, ast.Store)
        self.locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        opened = re.search(r"pm\.Model\(.*\) as (\w+):", source)
        self.context = opened[1] if opened else "pm.modelcontext(None)"

    def specialised(self) -> ast.FunctionDef:
        """The function without its first parameter, its annotations or its docstring."""
        tree, parameters = self.tree, self.tree.args
        (parameters.posonlyargs or parameters.args).pop(0)
        for node in ast.walk(parameters):
            if isinstance(node, ast.arg):
                node.annotation = None
        tree.body = self._block(tree.body[1:] if ast.get_docstring(tree) else tree.body) or [ast.Pass()]
        tree.returns = None
        return tree

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.stmt):
            above = takewhile(lambda line: line.startswith("#"), reversed(self.lines[: node.lineno - 1]))
            comments = _statements(list(above)[::-1])
            return comments + found if (found := self._statement(node)) else []
        if isinstance(node, ast.expr) and (text := self._expression(node)) is not None:
            return ast.parse(text, mode="eval").body
        return self.generic_visit(node)

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Up to the first that is sure to return."""
        kept: list[ast.stmt] = []
        for statement in statements:
            learnt = self._learnt(statement)
            kept += self.visit(statement)
            self.known |= learnt
            if kept and isinstance(kept[-1], ast.Return):
                break
        return kept

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Import():
                self.script.imports.add(ast.unparse(node))
                return []
            case ast.ImportFrom(module, names, level) if level:
                package = self.module["__package__"].rsplit(".", level - 1)[0]
                return [ast.ImportFrom(".".join(filter(None, [package, module])), names, 0)]
            case ast.If() if (taken := self._taken(node)) is not None:
                return self._block(taken)
            case ast.For(_, ast.Call(ast.Name("enumerate"), [items]) | items, _, []) if self._is_empty(items):
                return []
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(owner, "declare"), [], [])):
                weights = self._value(owner)
                if isinstance(weights, Weights) and (
                    lines := weights_lines(weights, self._path(owner), name, self.context)
                ):
                    return _statements(lines)
            case ast.Expr(ast.Call(ast.Attribute(owner, "declare_jacobian"))):
                if isinstance(setup := self._value(owner), LinearSetup) and not setup.design.response.steps:
                    return []
        self.generic_visit(node)
        if getattr(node, "body", None) == []:
            vars(node)["body"] = [ast.Pass()]
        return [node]

    def _expression(self, node: ast.expr) -> str | None:
        """The source that takes a node's place, or None if only its parts change."""
        match node:
            case ast.Call(ast.Attribute(owner, method)) if "declare" in method:
                return declaration(self._value(owner), method, node) or _constant(self._helper(owner, method))
            case ast.IfExp(test, body, orelse) if (outcome := self._evaluated(test)) is not _UNKNOWN:
                return f"({ast.unparse(self.visit(body if outcome else orelse))})"
            case ast.ListComp() | ast.DictComp() if self._is_empty(node.generators[0].iter):
                return "[]" if isinstance(node, ast.ListComp) else "{}"
            case ast.Compare() | ast.ListComp():
                return short_literal(self._evaluated(node))
            case ast.Attribute(owner, name, ast.Load()):
                helper = self._helper(owner, name)
                return helper.name if helper else short_literal(self._value(node))
            case ast.Name(name, ast.Load()) if name in self.known:
                return self.known[name][1]
            case ast.Name(name, ast.Load()) if name in self.module and name not in self.locals:
                return self._global(name)
        return None

    def _helper(self, owner: ast.expr, name: str) -> ast.FunctionDef | None:
        """A `declare` method of the model or its set-up, copied into the listing as a function."""
        method = getattr(self._value(owner), name, None) if "declare" in name else None
        if not inspect.ismethod(method) or isinstance(method.__self__, Prior):
            return None
        path, helpers = self._path(owner), self.script.helpers
        if (root := path.partition(".")[0]) not in ("spec", "setup"):
            return None
        if (path, name) not in helpers:
            first = method.__func__.__code__.co_varnames[0]
            function = _Function(method.__func__, {first: (method.__self__, path)}, self.script)
            if root in function.locals:
                raise NotImplementedError
            title = f"declare_{path.rpartition('.')[2]}" if name.strip("_") == "declare" else name.strip("_")
            is_taken = any(each.name == title for each in helpers.values())
            function.tree.name = f"{title}_{len(helpers)}" if is_taken else title
            helpers[path, name] = function.tree  # Claimed before its body is read, which may call it.
            function.specialised()
        return helpers[path, name]

    def _taken(self, node: ast.If) -> list[ast.stmt] | None:
        """The branch that the known values decide."""
        if isinstance(node.test, ast.NamedExpr):  # It can go only if it fails, and nothing else reads what it named.
            name, outcome = node.test.target.id, self._evaluated(node.test.value)
            is_local = self.reads[name] == sum(_names(part)[name] for part in (node.test, *node.body))
            return node.orelse if outcome is not _UNKNOWN and not outcome and is_local else None
        if (outcome := self._evaluated(node.test)) is _UNKNOWN:
            return None
        return node.body if outcome else node.orelse

    def _is_empty(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Call):
            return self._expression(node) == "[]"
        return isinstance(items := self._value(node), tuple) and not items

    def _learnt(self, node: ast.stmt) -> dict[str, tuple[Any, str]]:
        """The variables that a statement of the function's own body sets for good, from known values alone."""
        if not isinstance(node, ast.Assign) or node not in self.tree.body:
            return {}
        pairs = [(node.targets[0], node.value)]
        if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(node.targets[0].elts, node.value.elts, strict=False))
        values = {
            target.id: self._evaluated(source)
            for target, source in pairs
            if isinstance(target, ast.Name) and self.stores[target.id] == 1
        }
        return {name: (value, name) for name, value in values.items() if value is not _UNKNOWN}

    def _evaluated(self, node: ast.expr) -> Any:
        """An expression of the model's own source, as `define` would find it, if it declares nothing."""
        functions = {name for name, value in self.module.items() if inspect.isfunction(value)} - self.locals
        names = set(_names(node)) - set(_names(node, ast.Store)) - {"len"}
        names -= functions if isinstance(node, ast.ListComp) else set()  # Such as one that turns labels into text.
        if not names or names - set(self.known) or re.search("declare|:=", ast.unparse(node)):
            return _UNKNOWN
        values = {name: value for name, (value, _) in self.known.items()}
        return eval(compile(ast.Expression(node), "<define>", "eval"), self.module | values)

    def _value(self, node: ast.expr) -> Any:
        """What a chain of attributes on a known parameter holds."""
        if isinstance(node, ast.Name):
            return self.known.get(node.id, (_UNKNOWN,))[0]
        return getattr(self._value(node.value), node.attr, _UNKNOWN) if isinstance(node, ast.Attribute) else _UNKNOWN

    def _path(self, node: ast.expr) -> str:
        root, dot, rest = ast.unparse(node).partition(".")
        return self.known[root][1] + dot + rest

    def _global(self, name: str) -> str | None:
        value = self.module[name]
        if isinstance(value, ModuleType):
            self.script.imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif (text := short_literal(value)) is not None:
            return text
        else:
            self.script.imports.add(f"from {self.module['__name__']} import {name}")
        return None


def _statements(lines: list[str]) -> list[ast.stmt]:
    """A tree has no node for a comment, but a name is written out as it stands. Nothing reads or sets this one."""
    return [ast.Expr(ast.Name(line, ast.Del())) if line.startswith("#") else ast.parse(line).body[0] for line in lines]


def _constant(helper: ast.FunctionDef | None) -> str | None:
    """The value of a helper that reads no name, and so declares nothing."""
    if helper and isinstance(last := helper.body[-1], ast.Return) and last.value:
        return None if _names(helper) else ast.unparse(last.value)
    return None


def _names(node: ast.AST, use: type[ast.expr_context] = ast.Load) -> Counter[str]:
    return Counter(each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, use))
