import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["cli", "deployments", "flows", "tasks", "storage", "ralfit"]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    yield path.name, f"{node.module}.{alias.name}." if hasattr(node, "module") else f"{alias.name}."


@pytest.mark.parametrize("folder", LAYERS[1:])
def test_imports_run_one_way(folder):
    banned = tuple(f"ralfit.{above}." for above in LAYERS[: LAYERS.index(folder)])
    banned += ("prefect.",) * (folder in ("storage", "ralfit"))
    assert [(file, name) for file, name in imports(folder) if name.startswith(banned)] == []
