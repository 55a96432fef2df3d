"""The rules of the package's layout."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import peerage
from peerage.estimators import estimator_class
from peerage.methods import METHODS, method_class

SOURCE = Path(peerage.__file__).parent
# A part may import itself, and the parts of lower layers.
LAYERS = [
    "core",
    "data",
    "neighbors text training",
    "methods",
    "model",
    "estimators evaluation",
    "report serve",
    "__init__",
    "cli",
    "__main__",
]
LEVELS = {part: level for level, layer in enumerate(LAYERS) for part in layer.split()}
FAMILIES = ("genetic", "experts", "bert", "learned")


def imports(path):
    """Those inside functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_downward():
    upward = []
    for path in SOURCE.rglob("*.py"):
        own = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for name in imports(path):
            package, part, *_ = [*name.split("."), "__init__"]
            part = part if part in LEVELS else "__init__"
            if package == "peerage" and part != own and LEVELS[part] >= LEVELS[own]:
                upward.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert not upward


def test_no_family_of_methods_is_imported_by_another_method():
    for path in (SOURCE / "methods").rglob("*.py"):
        imported = {
            name.split(".")[2] for name in imports(path) if name.startswith("peerage.methods.")
        }
        assert imported & set(FAMILIES) <= {path.relative_to(SOURCE).parts[1]}, path


def test_only_text_imports_transformers_and_nothing_imports_mock():
    for path in SOURCE.rglob("*.py"):
        packages = {name.split(".")[0] for name in imports(path)}
        assert "unittest" not in packages and (
            "transformers" not in packages or path.parent.name == "text"
        ), path


@pytest.mark.parametrize("paper", FAMILIES[:3])
def test_each_papers_table_of_formulas_names_real_code(paper):
    table = (SOURCE / "methods" / paper / "__init__.py").read_text("utf-8")
    code = "".join(
        path.read_text("utf-8") + f" {path.stem} {path.parent.name} "
        for path in SOURCE.rglob("*.py")
        if path.name != "__init__.py"
    )
    names = {word for span in re.findall(r"`([\w.]+)`", table) for word in span.split(".")}
    assert len(names) > 8 and not [name for name in names if not re.search(rf"\b{name}\b", code)]


@pytest.mark.parametrize("name", METHODS)
def test_each_public_class_shows_its_methods_settings(name):
    public, method = estimator_class(name), method_class(name)
    assert getattr(peerage, method.__name__) is public and public().method == method()
    shown = inspect.signature(public).parameters
    assert all(shown[key].default == field.default for key, field in method.model_fields.items())
    assert {"seed", "device", "ranker", "tune"} <= shown.keys()
