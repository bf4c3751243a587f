"""`forkreduce worker` in processes of its own, and `forkreduce run --temporal`."""

import asyncio
import os
import shutil
import signal
import ssl
import subprocess
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import pytest

from forkreduce import CorpusResult
from forkreduce.checklist import Checklist
from forkreduce.cli import main
from forkreduce.cli.recipe import OUTPUTS
from forkreduce.report import SavedReview, write_report
from simulator import Simulator
from tests.cli.test_command import Holding, command
from tests.conftest import program
from tests.report.test_report import csv_rows
from tests.support import ROOT

DEMO = ROOT / "examples/demo"
JOB = ["run", "contract.txt", "-q", "checklist.csv"]
LATER = "2031-05-06"
MODEL = "anthropic:claude-sonnet-4-6"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)


def place(temporal, store):
    return ["--temporal", temporal, "--store", str(store), "--task-queue", str(uuid4())]


@contextmanager
def worker(*arguments):
    with command("worker", *arguments) as process:
        assert "Working on" in process.stdout.readline(), process.stderr.read()
        yield process


def saved():
    return CorpusResult.load("review/run.json", outputs=OUTPUTS)


def test_it_writes_what_a_local_run_writes_and_ignores_no_option(temporal, tmp_path, capsys):
    there = place(temporal, tmp_path / "shared.db")
    with worker(*there, "--model", "offline") as process:
        assert main([*JOB, *there, "--model", "offline", "--max-tokens", "4096"]) == 0
        SavedReview("review", outputs=OUTPUTS, name="A").mark("contract.txt", "Start date", "corrected", answer=LATER)
        assert main([*JOB, *there]) == 0
        assert LATER in repr(saved().documents["contract.txt"].result.merged)
        assert "not an LLM" in capsys.readouterr().err
        others = {"--model": MODEL, "--pack": "4", "--concurrency": "2", "--price": "1,2"}
        for option, value in {**others, "--reasoning": "low", "--tokens-per-minute": "9"}.items():
            assert main([*JOB, *there, option, value]) == 2
            assert f"The workers fix {option}," in capsys.readouterr().err
        assert main([*JOB, *there, "--store", "other.db"]) == 2
        assert "same store" in capsys.readouterr().err
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    os.mkdir("local")
    shutil.copy("review/marks.jsonl", "local")
    assert main([*JOB, "--model", "offline", "--out", "local"]) == 0
    assert Path("review/answers.csv").read_text() == Path("local/answers.csv").read_text()
    assert set(os.listdir("review")) == {name for name in os.listdir("local") if not name.startswith("calls.db")}


def test_bad_usage(temporal, monkeypatch, capsys):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "elsewhere")
    for message, arguments in {
        "needs --store": [*JOB, "--temporal", temporal],
        "needs --temporal": [*JOB, "-m", "offline", "--task-queue", "queue"],
        "--model": ["worker", *place(temporal, "calls.db")],
        "elsewhere": [*JOB, *place(temporal, "calls.db")],
    }.items():
        assert main(arguments) == 2
        assert message in capsys.readouterr().err


@asynccontextmanager
async def behind_tls(address):
    """A proxy on loopback, whose certificate is in cert.pem. Gives its address, and all that clients have sent."""
    options = "-x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([program("openssl"), "req", *options.split(), *extensions.split()], check=True, capture_output=True)
    context, sent = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), bytearray()
    context.load_cert_chain("cert.pem", "key.pem")
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer, log):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                log += data
                writer.write(data)

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(copy(reader, to_server, sent), copy(from_server, writer, bytearray()))

    with closing(await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", sent


async def test_it_connects_with_tls_and_an_api_key(temporal, tmp_path, monkeypatch, capsys):
    key = "a" * 64

    def run(there):
        with worker(*there, "--model", "offline"):
            with command(*JOB, *there) as process:
                process.communicate()
            return process.returncode

    async with behind_tls(temporal) as (address, sent):
        there = place(address, tmp_path / "shared.db")
        monkeypatch.setenv("TEMPORAL_API_KEY", f"{key}\r")  # As a file that was saved on Windows sets it.
        assert await asyncio.to_thread(main, [*JOB, *there]) == 2
        assert "InvalidCertificate" in capsys.readouterr().err
        assert not sent
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "cert.pem")
        assert await asyncio.to_thread(run, there) == 0
    assert saved().complete
    assert "00011" * len(key) in "".join(f"{byte:08b}" for byte in sent)  # An "a", as HTTP/2 compresses it.


def test_the_same_command_finds_its_run_again_and_ctrl_c_writes_what_is_done(temporal, tmp_path, capsys):
    there, holding = place(temporal, tmp_path / "shared.db"), Holding(first=1)
    job = [*JOB, *there, "--instructions", "We act for the buyer.", "--second-look", "off"]
    with Simulator(respond=holding) as sim, worker(*there, "-m", MODEL, "--base-url", sim.url):
        with command(*job):
            assert holding.reached.wait(100)
        for other in ([*JOB, *there], [*JOB, "-m", MODEL, "--base-url", sim.url]):
            assert main(other) == 2
            assert "was left running for review on Temporal" in capsys.readouterr().err
        with command(*job) as again:
            assert "already under way" in again.stderr.readline()
            assert any("1 answers" in line for line in again.stderr)
            again.send_signal(signal.SIGINT)
            assert any("Waiting for the calls in flight" in line for line in again.stderr)
            again.send_signal(signal.SIGINT)
            assert again.wait() == 130
        holding.released.set()
    assert "We act for the buyer." in str(sim.requests[0].body["system"])
    statuses = Counter(answer.status for answer in saved().documents["contract.txt"].result.answers.values())
    assert (statuses["ok"], set(statuses)) == (1, {"ok", "failed"})
    assert main([*JOB, "-m", "offline"]) == 0


@pytest.mark.parametrize("max_cost", [5.0, 0.25])
def test_a_worker_is_killed_with_calls_in_flight(max_cost, temporal, postgres_url):
    Path("many").mkdir()
    for number in range(3):
        # Each line is its own, so no two documents need the same second look, which two workers could both pay for.
        lines = Path("contract.txt").read_text().splitlines()
        Path(f"many/{number}.txt").write_text("\n".join(line and f"{line} [{'abc'[number]}]" for line in lines))
    Path("list.txt").write_text("\n".join(f"What is the monthly fee, in year {year}?" for year in range(40)))
    there, holding, concurrency = place(temporal, postgres_url), Holding(first=12), 4
    with Simulator(respond=holding) as sim, ExitStack() as stack:
        settings = [
            *there,
            "-m",
            MODEL,
            "--base-url",
            sim.url,
            "--concurrency",
            str(concurrency),
            "--max-tokens",
            "600",
        ]
        victim = stack.enter_context(worker(*settings))
        run = stack.enter_context(command("run", "many", "-q", "list.txt", *there, "--max-cost", str(max_cost)))
        assert holding.reached.wait(100)
        stack.enter_context(worker(*settings))
        victim.kill()
        victim.wait()
        holding.released.set()
        assert run.wait() == (0 if max_cost > 1 else 1), run.stderr.read()
    repeats = sum(count - 1 for count in Counter(str(request.body) for request in sim.requests).values())
    assert repeats <= concurrency
    # A call that died before it reached the provider is counted too.
    assert 0 <= saved().usage.requests - len(sim.requests) <= concurrency
    # The simulator does not bill a call whose client is gone. A provider may.
    dearest_question = max(request.cost for request in sim.requests if request.tail.startswith("What"))
    costs = [request.cost or dearest_question for request in sim.requests]
    assert sum(costs) <= max_cost + max(costs)
    assert saved().complete or sim.bill.cost > max_cost / 3


def test_the_command_the_library_and_the_workers_give_equal_tables(shared_data, sim, temporal, tmp_path):
    contract, questions = shared_data / "cuad/06-remark-content-license.txt", shared_data / "cuad/questions.json"
    job, model = ["run", str(contract), "-q", str(questions)], ["-m", MODEL, "--base-url", sim.url]
    there = place(temporal, tmp_path / "shared.db")
    assert main([*job, *model, "-o", "command"]) == 0
    with worker(*there, *model):
        assert main([*job, *there, "-o", "temporal"]) == 0
    write_report(asyncio.run(Checklist.load(questions).run(sim.model(), contract)), "library")
    assert len(csv_rows(Path("command"))) == 41
    assert csv_rows(Path("command")) == csv_rows(Path("library")) == csv_rows(Path("temporal"))
