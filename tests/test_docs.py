"""Every Python block in the README and the docs runs, and every link between them holds."""

import ast
import asyncio
import inspect
import re
import sys
import types
from pathlib import Path

import pytest

from simulator import Simulator
from tests.conftest import program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def providers(monkeypatch):
    """Model strings in the docs lead to the simulator."""
    with Simulator() as sim:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
        monkeypatch.setenv("OPENAI_BASE_URL", f"{sim.url}/v1")
        for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
            monkeypatch.setenv(name, "simulated")
        yield


def with_code(pages):
    for page in pages:
        if BLOCK.search(text := page.read_text()):
            yield pytest.param(page, id=page.name, marks=[pytest.mark.server] * ("WorkflowEnvironment" in text))


@pytest.mark.parametrize("page", list(with_code(PAGES)))
def test_the_code_runs(page, providers, tmp_path, monkeypatch, request):
    if request.node.get_closest_marker("server"):
        program("temporal")  # Without it the SDK would try to download a server.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    module = types.ModuleType("docs_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for block in BLOCK.findall(page.read_text()):
        outcome = eval(compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), vars(module))
        if inspect.iscoroutine(outcome):
            asyncio.run(outcome)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_hold(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
