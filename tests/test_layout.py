"""The rules of the source tree."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import posterity as po

ROOT = Path(__file__).parent.parent
ORDER = ["api", "reports", "inference", "models", "tables"]
DISPLAYS = {"__repr__", "_repr_html_"}


def imports(node, package, function=None):
    """Each module imported below a node, whether it was written absolutely, and the function that holds it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from ((alias.name, True, function) for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            module = resolve_name("." * child.level + (child.module or ""), package)
            yield from ((f"{module}.{alias.name}", not child.level, function) for alias in child.names)
        else:
            yield from imports(child, package, child.name if isinstance(child, ast.FunctionDef) else function)


@pytest.mark.parametrize("folder", ORDER)
def test_imports_only_run_down(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        package = ".".join(["posterity", *path.relative_to(ROOT).parent.parts[folder == "api" :]])
        for module, is_absolute, function in imports(ast.parse(path.read_text(encoding="utf-8")), package):
            top, second, *_ = [*module.split("."), ""]
            if top == "posterity":
                layer = second if second in ORDER else "api"
                is_display = layer == "reports" and function in DISPLAYS
                assert ORDER.index(layer) >= ORDER.index(folder) or is_display, f"{path} imports {module}"
                assert is_absolute == (folder == "api"), f"{path} imports {module} in the wrong style"


def test_every_public_name_loads_and_is_documented():
    assert [name for name in po.__all__ if not getattr(po, name).__doc__] == []
