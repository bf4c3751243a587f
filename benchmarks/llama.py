"""A real llama.cpp server on loopback, for tests and benchmarks."""

import re
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2


@contextmanager
def llama_server(program, model, *, slots=1, context=2048):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -np {slots} -c {context * slots} --metrics --offline".split()
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [program, "-m", model, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not _is_ready(url):
                assert server.poll() is None, "llama-server exited"
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def _is_ready(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False


def prefilled_tokens(url):
    """The server's own count of the prompt tokens that it really computed."""
    metrics = httpx2.get(f"{url}/metrics", trust_env=False).text
    return int(float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.MULTILINE)[1]))
