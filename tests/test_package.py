"""The package as a user gets it: its names, its types, its wheel and its examples."""

import ast
import inspect
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import forkreduce
from simulator import Simulator

ROOT = Path(__file__).parent.parent

SPECIFIED = """
END_MARKER Accept AcceptLeads AcceptUncovered Block Budget BudgetReport CheckFailure CheckReport CitationCheck
CitationRepair ContextEstimateWarning ContextWarning DiscardExplanation DiscardExplanations Document Drop Executor Fail
Failure FailureKind ForkReduceError GapFill LeadReport LocalExecutor Plan Policy PrefixMismatchWarning Provenance Query
QueryResult ReduceItem ReduceOutcome ReduceReport RequireReason Retry RoundRecord RoundState RunResult Scope Session
Traced UnregisteredOutputError UsageSummary build openai_compatible_model
"""
ADDED = """
AnswerReady CacheMissWarning CallFinished Citation DocumentIndex Event MergeReady Price RoundStarted RunError
RunFinished Span Store load split_text Corpus CorpusFinished CorpusResult DocumentReady DocumentResult Estimate
MapReduceResult map_reduce Action Check CheckContext CoveragePolicy FollowUp Issue LeadPolicy Limits Options
ProvenanceCheck Recipe Repair AskAgain ClaimCheck SecondLook Stretch
Mark
"""


def python(*arguments, cwd=ROOT, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True)


def test_the_public_names():
    assert sorted(forkreduce.__all__) == sorted(f"{SPECIFIED} {ADDED}".split())


@pytest.mark.slow
def test_importing_loads_no_extra():
    extras = {"temporalio", "openai", "anthropic", "psycopg", "pypdfium2", "click", "jinja2", "openpyxl"}
    assert (
        python("-c", f"import sys; from forkreduce import *; print(sorted({extras} & set(sys.modules)))").stdout
        == "[]\n"
    )


def test_the_commands_help_does_not_load_pydantic_ai():
    run = python("-X", "importtime", "-m", "forkreduce", "--help")
    assert "estimate" in run.stdout
    assert "pydantic_ai" not in run.stderr


@pytest.mark.slow
def test_a_missing_extra_gives_a_one_line_hint():
    run = python("-c", "import sys, forkreduce; sys.modules['openai'] = None; forkreduce.openai_compatible_model('m')")
    assert run.stderr.splitlines()[-1].endswith('pip install ".[openai]"')


@pytest.mark.slow
def test_types_reach_the_result_and_a_misspelt_step_is_refused():
    run = python("-m", "mypy", "tests/typing/api.py")
    assert run.returncode == 0, run.stdout


@pytest.mark.slow
def test_the_wheel_runs_the_offline_example_outside_the_checkout(tmp_path):
    built = python("-m", "build", "--wheel", "--outdir", tmp_path)
    assert built.returncode == 0, built.stderr
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    assert (site / "forkreduce/py.typed").exists()
    where = python("-c", "import forkreduce; print(forkreduce.__file__)", cwd=tmp_path, PYTHONPATH=str(site))
    assert where.stdout.startswith(str(site))
    run = python(ROOT / "examples/run_offline.py", cwd=tmp_path, PYTHONPATH=str(site))
    assert "by noon on 14 March 2031" in run.stdout, run.stderr
    assert "penalty of 4,500 euro" in run.stdout
    assert "complete=True" in run.stdout


@pytest.mark.slow
def test_the_live_example_needs_a_key_and_runs_on_a_compatible_server():
    with Simulator(strict=True) as sim:
        server = {"OPENAI_MODEL": "local", "OPENAI_BASE_URL": f"{sim.url}/v1"}
        assert "OPENAI_API_KEY" in python("examples/run_live.py", OPENAI_API_KEY="", **server).stderr
        assert sim.requests == []
        assert "complete=True" in python("examples/run_live.py", OPENAI_API_KEY="simulated", **server).stdout


def test_the_command_imports_only_public_names():
    public = {"", "checklist", "report", "scoring", "testing", "contrib.temporal"}
    for path in (ROOT / "src/forkreduce/cli").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 2:
                assert (node.module or "") in public, path
                names = import_module(f"forkreduce.{node.module}" if node.module else "forkreduce").__all__
                assert {alias.name for alias in node.names} <= {*names, "__version__"}, path


def public_objects():
    for module in ("", ".checklist", ".report", ".scoring", ".testing", ".contrib.temporal"):
        package = import_module(f"forkreduce{module}")
        yield from ((name, getattr(package, name)) for name in package.__all__)


def test_every_public_name_is_in_the_reference_and_each_class_and_function_has_a_docstring():
    reference = (ROOT / "docs/reference.md").read_text()
    for name, value in public_objects():
        assert re.search(rf"`{name}\b", reference), name
        if inspect.isclass(value) or inspect.isfunction(value):
            # A dataclass without a docstring is given its signature as one.
            assert value.__doc__ and not value.__doc__.startswith(f"{name}("), name


def test_every_error_code_is_in_the_list():
    source = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py"))
    codes = re.findall(
        r'(?:code=|code: str = |permanent\(|invalid\(|CheckFailure\(|_fail\(|[_ ][iI]ssue\()\s*"(\w+)"', source
    )
    listed = (ROOT / "docs/errors.md").read_text()
    assert len(set(codes)) > 60
    assert sorted({code for code in codes if f"`{code}`" not in listed}) == []
