"""Running one of `programs` in a child process, against a simulator in this one."""

import json
import os
import subprocess
import threading
from pathlib import Path

from simulator import Simulator

MODELS = {
    "markers": "anthropic:claude-sonnet-4-6",
    "automatic": "openai-chat:gpt-4.1",
    "breakpoints": "openai:gpt-5.6-sol",
}

_ROOT = Path(__file__).parent.parent
_starting = threading.Lock()


def run_program(python: str, simulator: Simulator, cache: str, program: str, blocks, questions, options=()) -> dict:
    """`program` names a function of `programs`, or of another module here as `module.function`."""
    module, _, program = program.rpartition(".")
    job = {"model": MODELS[cache], "program": program, "blocks": blocks, "questions": questions}
    # Not resolved: a virtual environment's interpreter is a link out of it.
    command = [os.path.abspath(python) if os.sep in python else python, "-m", f"benchmarks.{module or 'programs'}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    # Imports take seconds of CPU. One child starts at a time, which leaves a core to those that are being timed.
    with _starting:
        child = subprocess.Popen(command, cwd=_ROOT, env=_environment(simulator.url), **pipes)
        with child.stdin:
            json.dump({**job, "options": dict(options)}, child.stdin)
        child.stdout.readline()
    with child:
        figures = child.stdout.read()
    if child.returncode:
        raise SystemExit(f"The program {program} failed in {python}.")
    return json.loads(figures)


def _environment(url: str) -> dict[str, str]:
    return {
        **os.environ,
        "ANTHROPIC_BASE_URL": url,
        "OPENAI_BASE_URL": f"{url}/v1",
        **dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "simulated"),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
        **dict.fromkeys(["PYDANTIC_AI_NO_BANNER", "PYDANTIC_AI_NO_VERSION_CHECK"], "1"),
    }
