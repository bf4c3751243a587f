import asyncio
import io
import json
import logging
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from forkreduce import CorpusResult
from forkreduce.checklist import Checklist
from forkreduce.cli import main
from forkreduce.cli.recipe import OUTPUTS
from simulator import Status
from tests.calls.test_faults import held_until
from tests.files.making import SCAN, lines, pdf
from tests.report.test_report import csv_rows, sheet
from tests.support import ROOT

DEMO = ROOT / "examples/demo"
OUT = Path("review")
JOB = ["contract.txt", "--questions", "checklist.csv"]
OFFLINE = ["--model", "offline"]
TERM = {"quote": "The initial term is 36 months.", "block_id": "b3"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def on(sim):
    return ["--model", "anthropic:claude-sonnet-4-6", "--base-url", sim.url]


def run(*arguments):
    return main(["run", *map(str, arguments)])


def column(name, out=OUT):
    return [row[name] for row in csv_rows(out)]


def is_question(request):
    return not request.tail.startswith(("Merge the", "Do the passages", "The answer is that")) and (
        "Summary" not in request.tail
    )


def ask(sim, lines, respond, *options):
    """Review the demo contract. `respond(request)` gives each answer's fields."""
    Path("list.txt").write_text(lines)
    sim.respond = lambda request: request.reply(respond(request) if is_question(request) else request.answer())
    return run("contract.txt", "-q", "list.txt", *on(sim), *options)


def test_the_demo(capsys):
    assert run(*JOB, *OFFLINE) == 0
    rows = {row["id"]: row for row in csv_rows(OUT)}
    assert [rows[name]["answer"] for name in ("Start date", "Monthly fee", "Renewal")] == ["2027-03-01", "18500", "Yes"]
    assert (rows["Governing law"]["pages"], rows["Non-compete"]["status"]) == ("3", "Not found")
    assert CorpusResult.load(OUT / "run.json", outputs=OUTPUTS).complete
    printed = capsys.readouterr()
    assert printed.out.splitlines()[-1] == str((OUT / "report.html").resolve())
    assert "not an LLM" in printed.err
    assert "not an LLM" in (OUT / "report.html").read_text()
    for text in (*column("model"), sheet(OUT)[0]["model"].value, (OUT / "run.json").read_text()):
        assert "not-an-llm" in text


@pytest.mark.parametrize("simulated", [False, True])
@pytest.mark.parametrize(
    ("path", "count"), [("files/cuad-02-contract.pdf", 1), ("files/footnotes.docx", 1), ("cuad", 8)]
)
@pytest.mark.slow
def test_real_files(shared_data, sim, simulated, path, count):
    assert run(shared_data / path, "-q", shared_data / "cuad/questions.json", *(on(sim) if simulated else OFFLINE)) == 0
    assert len(column("id")) == 41 * count
    assert set(column("status")) <= {"Quote verified", "Not found"}
    assert any(column("pages")) == path.endswith(".pdf")


def test_a_rerun_pays_only_for_a_new_question_and_the_summary(sim):
    assert run(*JOB, *on(sim)) == 0
    table = (OUT / "answers.csv").read_bytes()
    sim.reset()
    assert run(*JOB, *on(sim), "--max-cost", 5, "--concurrency", 3, "--warmup", "first-token") == 0
    assert (sim.requests, (OUT / "answers.csv").read_bytes()) == ([], table)
    header, rest = Path("checklist.csv").read_text().split("\n", 1)
    Path("checklist.csv").write_text(f"{header}\n,Who bears the risk of loss?,choice: Supplier | Customer\n{rest}")
    sim.respond = lambda r: r.reply({**r.answer(), "answer": "Supplier"} if is_question(r) else r.answer())
    assert run(*JOB, *on(sim)) == 0
    assert [request.tail[:9] for request in sim.requests] == ["Who bears", "Do the pa", "Merge the"]


def test_a_choice_outside_its_own_list_is_not_verified(sim):
    chosen = {"One": "forever", "Two": "red", "Ten": "Long"}
    lines = "One? [choice: short | long]\nTwo? [choice: short | long]\nTen? [choice: red | long]"
    assert ask(sim, lines, lambda r: {"found": True, "answer": chosen[r.tails[0][:3]], "citations": [TERM]}) == 1
    assert column("status") == ["Unverified", "Unverified", "Quote verified"]
    assert [row["status"].value for row in sheet(OUT, "Summary")] == ["Unverified", "Unverified", "Sources verified"]


@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ({"citations": []}, {"citations": []}, "Unverified"),
        ({"citations": [{"quote": None, "block_id": None}]}, {"citations": []}, "Unverified"),
        ({"citations": []}, {"citations": [], "found": False, "answer": None}, "Unverified"),
        ({"found": False}, {"found": False}, "Unverified"),
        ({"citations": []}, {}, "Quote verified"),
    ],
)
def test_an_answer_needs_a_quote(sim, first, second, status):
    good = {"found": True, "answer": "36 months", "citations": [TERM]}
    code = ask(sim, "How long?", lambda request: good | (second if request.tails[1:] else first))
    assert (column("status"), code) == ([status], int(status == "Unverified"))


def test_silence_is_not_a_no(sim):
    assert ask(sim, "Pets? [yes/no]", lambda _: {"found": False, "answer": False, "citations": []}) == 0
    assert (column("status"), column("answer")) == (["Not found"], [""])


def test_a_failed_call_is_told_and_asked_again(sim, capsys):
    sim.faults = lambda request: Status(400) if request.tail.startswith("Which law") else None
    assert run(*JOB, *on(sim)) == 1
    assert column("status")[-1] == "Failed"
    assert "1 question not answered" in capsys.readouterr().err
    sim.faults = lambda _: None
    assert run(*JOB, *on(sim)) == 0


def test_calls_overlap_under_a_cost_limit_and_stop_at_it(sim):
    usual, sim.respond = sim.respond, held_until(lambda: sim.peak_in_flight > 1)
    assert run(*JOB, *on(sim), "--max-cost", 1) == 0
    assert sim.peak_in_flight > 1
    sim.reset()
    sim.respond = usual
    assert run(*JOB, *on(sim), "--max-cost", 0.015, "--out", "capped") == 1
    assert sim.bill.cost - sim.requests[-1].cost < 0.015
    assert "spending limit" in column("note", Path("capped"))[-1]


def test_options_reach_a_compatible_server(sim, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-simulated-secret")
    server = ["--model", "local:8b", "--base-url", f"{sim.url}/v1", "--context-limit", 32_000, "--price", "1,2"]
    assert run(*JOB, *server, "--instructions", "We act for the Customer.", "--pack", 8, "--store", "kept.db") == 0
    assert len(list(filter(is_question, sim.requests))) < 6
    assert all("We act for the Customer." in json.dumps(request.body) for request in sim.requests)
    cost = CorpusResult.load(OUT / "run.json", outputs=OUTPUTS).usage.cost
    assert cost == pytest.approx((sim.bill.input_tokens + 2 * sim.bill.output_tokens) / 1e6)
    assert not (OUT / "calls.db").exists()
    assert not any(b"simulated-secret" in path.read_bytes() for path in (*OUT.iterdir(), Path("kept.db")))


def test_a_document_larger_than_the_window_is_split(sim):
    padding = "Nothing of note stands in this paragraph of padding.\n\n" * 1500
    Path("contract.txt").write_text(padding + (DEMO / "contract.txt").read_text())
    sim.window = 16_000
    assert run(*JOB, *on(sim), "--context-limit", 16_000) == 0
    assert "law of Ireland" in column("quotes")[-1]


def test_a_pdf_with_an_unreadable_page_is_reviewed_and_incomplete(capsys):
    Path("scan.pdf").write_text(pdf(lines("The monthly fee is 5 euro."), SCAN))
    assert run("scan.pdf", "-q", "checklist.csv", *OFFLINE) == 1
    assert "Page 2 of scan.pdf could not be read" in capsys.readouterr().err
    assert run("scan.pdf", "-q", "checklist.csv", *OFFLINE, "--partial") == 1
    assert "Not found" not in column("status")


class Holding:
    """Holds every call from this one on, until it is released."""

    def __init__(self, first):
        self.first = first
        self.reached, self.released = threading.Event(), threading.Event()

    async def __call__(self, request):
        if request.number >= self.first:
            self.reached.set()
            while not self.released.is_set():
                await asyncio.sleep(0.05)
        return request.reply(request.answer())


@contextmanager
def command(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "forkreduce", *arguments], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(("stop", "is_repeated"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
@pytest.mark.slow
def test_one_signal_keeps_the_call_in_flight_and_a_second_does_not_wait(sim, stop, is_repeated):
    sim.respond = holding = Holding(first=3)
    job = [*JOB, *on(sim), "--concurrency", "1", "--second-look", "off"]
    with command("run", *job) as process:
        assert holding.reached.wait(120)
        process.send_signal(stop)
        assert any("Waiting for the calls in flight" in line for line in process.stderr)
        if is_repeated:
            process.send_signal(stop)
        else:
            holding.released.set()
        assert process.stderr.read().endswith("The run stopped early. It was interrupted.\n")
        assert process.wait() == 130
    holding.released.set()
    kept = 3 if is_repeated else 4
    assert column("status") == ["Quote verified"] * kept + ["Not reviewed"] * (12 - kept)
    assert run(*job) == 0
    assert len(sim.requests) == 4 + (12 - kept) + 1
    assert not list(OUT.glob("earlier-*"))


@pytest.mark.slow
def test_a_second_command_on_a_folder_spends_nothing_until_the_first_is_killed(sim, capsys):
    sim.respond = holding = Holding(first=0)
    with command("run", *JOB, *on(sim)) as first:
        assert holding.reached.wait(120)
        assert run(*JOB, *on(sim)) == 2
        assert f"Another review is running in review (process {first.pid} " in capsys.readouterr().err
        assert len(sim.requests) == 1
    holding.released.set()
    assert run(*JOB, *on(sim)) == 0


@pytest.mark.parametrize("change", ["bad key", "bad key and a new question", "other documents"])
def test_a_finished_review_is_never_lost(sim, capsys, change):
    assert run(*JOB, *on(sim)) == 0
    finished = {name: (OUT / name).read_bytes() for name in ("report.html", "answers.csv", "answers.xlsx", "run.json")}
    job = [*JOB, *on(sim)]
    if change == "other documents":
        job[0] = shutil.copy("contract.txt", "other.txt")
    else:
        sim.faults = lambda _: Status(401)
    if change == "bad key":
        job += ["--instructions", "We act for the Customer."]
    if change == "bad key and a new question":
        Path("checklist.csv").write_text(Path("checklist.csv").read_text() + "Notice,What is the notice period?,\n")
    for _ in range(2):
        run(*job)
    [earlier] = OUT.glob("earlier-*")
    assert {name: (earlier / name).read_bytes() for name in finished} == finished
    assert capsys.readouterr().err.count(f"moved to {earlier}") == 1


@pytest.mark.parametrize("out", ["in", "in/review", "review"])
def test_a_new_file_or_question_moves_nothing_and_earlier_outputs_are_no_documents(out):
    Path("in").mkdir()
    job = ["in", "-q", "list.txt", *OFFLINE, "--out", out]
    for name, asked in [("a.txt", "Which law governs?"), ("b.txt", "What is the monthly fee?\nWhich law governs?")]:
        shutil.copy("contract.txt", f"in/{name}")
        Path("list.txt").write_text(asked)
        assert run(*job) == 0
    assert not list(Path(out).glob("earlier-*"))
    Path("in/a.txt").unlink()
    assert [run(*job), run(*job), run(*job, "--out", "elsewhere")] == [0, 0, 0]
    assert len(list(Path(out).glob("earlier-*"))) == 1
    assert set(column("document", Path(out))) == set(column("document", Path("elsewhere"))) == {"b.txt"}


def test_the_cause_of_a_stop_is_given_once(sim, capsys):
    for number in range(12):
        Path(f"{number}.txt").write_text(f"Contract {number}\n\n{Path('contract.txt').read_text()}")
    sim.faults = lambda _: Status(401, "That key is revoked.")
    assert run(*(f"{number}.txt" for number in range(12)), "-q", "checklist.csv", *on(sim)) == 1
    _, _, closing = capsys.readouterr().err.rpartition("12/12 documents done")
    [line] = closing.splitlines()[1:]
    assert line.startswith("forkreduce: The run stopped early, with 12 of 12 documents unfinished.")
    assert "That key is revoked." in line


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_librarys_warnings_get_a_line_of_their_own(sim, monkeypatch, caplog):
    logger, usual = logging.getLogger("forkreduce.calls"), sim.respond

    def respond(request):
        if request.number == 5:
            logger.debug("A retry.")
            logger.warning("Waiting %d s.", 12)
        return usual(request)

    sim.respond = respond
    caplog.set_level(logging.DEBUG, "forkreduce")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    assert run(*JOB, *on(sim), "--concurrency", 1) == 0
    logger.warning("Afterwards.")
    before, after = terminal.getvalue().split("\r\x1b[2K")
    assert "documents done" in before
    assert "forkreduce: Waiting 12 s." in after.split("\n")[0]
    assert "A retry" not in before + after and "Afterwards" not in after


@pytest.mark.parametrize(("level", "sent"), [("low", "low"), ("off", "none")])
def test_the_reasoning_effort_reaches_the_provider(sim, level, sent):
    model = ["--model", "openai:gpt-5.2", "--base-url", f"{sim.url}/v1", "--context-limit", 200_000]
    assert run(*JOB, *model, "--reasoning", level) == 0
    bodies = [request.body for request in sim.requests]
    assert {body.get("reasoning_effort") or body["reasoning"]["effort"] for body in bodies} == {sent}


@pytest.mark.parametrize("name", ["run", "estimate"])
def test_the_rate_limit_reaches_the_policy(monkeypatch, name):
    policies, usual = [], Checklist.corpus

    def corpus(self, *arguments, **options):
        policies.append(options["policy"])
        return usual(self, *arguments, **options)

    monkeypatch.setattr(Checklist, "corpus", corpus)
    assert main([name, *JOB, *OFFLINE, "--tokens-per-minute", "90000000", "--reasoning", "high"]) == 0
    assert {policy.tokens_per_minute for policy in policies} == {90_000_000}


@pytest.mark.parametrize("out", ["in", "in/review"])
def test_outputs_and_the_checklist_are_not_read_as_documents(out):
    Path("in/older").mkdir(parents=True)
    shutil.copy("contract.txt", "in")
    Path("in/list.txt").write_text("Which law governs disputes?")
    Path("in/labels.json").write_text("{}")
    for place in ("in/older", out, out):
        assert run("in", "-q", "in/list.txt", *OFFLINE, "--out", place) == 0
    assert column("document", Path(out)) == ["contract.txt"]


def test_a_file_that_cannot_be_read_is_a_gap():
    Path("old.doc").write_text("A contract in a format that cannot be read.")
    assert run(".", "-q", "checklist.csv", *OFFLINE) == 1
    assert column("status")[12:] == ["Not reviewed"] * 12


@pytest.mark.parametrize("ran_before", [False, True])
@pytest.mark.parametrize("name", ["answers.xlsx", "report.html"])
def test_a_users_file_is_never_overwritten(sim, capsys, name, ran_before):
    OUT.mkdir()
    if ran_before:
        run(*JOB, *OFFLINE)
    (OUT / name).write_text("My notes")
    assert run(*JOB, *on(sim)) == 2
    assert ((OUT / name).read_text(), sim.requests) == ("My notes", [])
    assert "Move or rename it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (JOB, "--model"),
        (["lost.pdf", *JOB, *OFFLINE], "no file or folder lost.pdf"),
        (["contract.txt", "-q", "lost.csv", *OFFLINE], "checklist lost.csv"),
        ([*JOB, "--model", "sonnet"], "Name the provider"),
        ([*JOB, "--model", "nobody:model"], "nobody"),
        ([*JOB, "--model", "anthropic:claude-sonnet-4-6"], "ANTHROPIC_API_KEY"),
        ([*JOB, "--model", "local", "--base-url", "localhost"], "--base-url must be a URL"),
        ([*JOB, "--model", "local", "--base-url", "SIM"], "--context-limit"),
        ([*JOB, "--model", "local", "--base-url", "SIM", "--context-limit", 32_000, "--max-cost", 1], "--price"),
        ([*JOB, *OFFLINE, "--max-cost", "nan"], "--max-cost"),
        ([*JOB, *OFFLINE, "--price", "3"], "--price"),
        ([*JOB, *OFFLINE, "--pack", 0], "--pack"),
        ([*JOB, *OFFLINE, "--out", "contract.txt"], "is a file"),
    ],
)
def test_bad_usage_is_one_line_and_leaves_nothing(sim, capsys, arguments, cause):
    assert run(*(sim.url if argument == "SIM" else argument for argument in arguments)) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (OUT.exists(), sim.requests) == (False, [])


def test_the_estimate_needs_no_key_and_prices_packing(sim, capsys):
    assert main(["estimate", *JOB, *on(sim)]) == 0
    figures = {line[:24].strip(): line[24:] for line in capsys.readouterr().out.splitlines()}
    assert (figures["Calls"], sim.requests, OUT.exists()) == ("19", [], False)
    assert "Cost" in figures
    Path("contract.txt").write_text((DEMO / "contract.txt").read_text() * 50)
    assert main(["estimate", *JOB, "--model", "anthropic:claude-sonnet-4-6", "--max-cost", "0.001"]) == 1
    printed = capsys.readouterr().out
    assert "--delivery batch --pack all" in printed and "flex" not in printed


def figures_of_estimate(capsys, *job):
    capsys.readouterr()
    assert main(["estimate", *map(str, job)]) == 0
    return {line[:24].strip(): line[24:] for line in capsys.readouterr().out.splitlines()}


def test_the_estimate_leaves_out_what_is_stored(sim, capsys):
    Path("list.txt").write_text("Which law governs?\nWhat is the monthly fee?")
    job = ["contract.txt", "-q", "list.txt", *on(sim)]
    run(*job)
    assert figures_of_estimate(capsys, *job)["Cost"] == "$0.0000"
    Path("list.txt").write_text("Which law governs?\nWhat is the monthly fee?\nWhen are invoices due?")
    figures, before = figures_of_estimate(capsys, *job), len(sim.requests)
    run(*job)
    assert (figures["Calls"], figures["Stored answers"][0], len(sim.requests) - before) == ("3", "2", 3)


@pytest.mark.parametrize("way", [[], ["--pack", "6"], ["--delivery", "batch", "--pack", "all"]])
def test_the_estimate_is_near_the_bill(sim, shared_data, capsys, way):
    job = [
        shared_data / "cuad/06-remark-content-license.txt",
        "-q",
        shared_data / "cuad/questions.json",
        *on(sim),
        *way,
    ]
    estimated = float(figures_of_estimate(capsys, *job)["Cost"][1:])
    run(*job)
    assert estimated == pytest.approx(sim.bill.cost, rel=0.15)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.slow
def test_a_whole_process_prints_to_any_code_page_and_closes_its_store(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    process = subprocess.run(
        [sys.executable, "-m", "forkreduce", "run", *JOB, *OFFLINE, "-o", "Łódź"], capture_output=True
    )
    assert process.returncode == 0
    assert "\\u0141ód\\u017a" in process.stdout.decode("cp1252")
    assert [path.name for path in Path("Łódź").glob("calls.db*")] == ["calls.db"]


@pytest.mark.parametrize("command", ["run", "estimate"])
def test_a_window_with_no_room_names_the_options(sim, capsys, command):
    assert main([command, *JOB, *on(sim), "--context-limit", "500"]) == 2
    assert "Raise --context-limit" in capsys.readouterr().err


@pytest.mark.parametrize(("option", "limit"), [("--max-cost", 0.001), ("--max-tokens", 5)])
def test_a_limit_that_was_met_is_named_and_no_problem_goes_uncounted(sim, capsys, option, limit):
    for number in range(9):
        Path(f"{number}.doc").write_text("Old")
    assert run(*Path().glob("*.doc"), *JOB, *on(sim), option, limit) == 1
    *_, more, advice = [line for line in capsys.readouterr().err.splitlines() if "stopped early" not in line]
    assert more == f"forkreduce: The page lists {len(sheet(OUT, 'Needs attention')) - 8} more problems."
    assert advice.startswith(f"forkreduce: {option} ")


def test_help_loads_no_reader_writer_or_provider():
    heavy = "{'anthropic', 'openai', 'openpyxl', 'jinja2', 'pypdfium2'} & set(sys.modules)"
    shown = python(f"import sys, forkreduce.cli as cli; print(cli.main(['run', '--help']), {heavy})").stdout
    assert "--max-cost" in shown
    assert shown.endswith("0 set()\n")


@pytest.mark.parametrize("module", ["click", "openpyxl"])
@pytest.mark.slow
def test_a_missing_extra_is_one_line(module):
    start = f"import forkreduce.cli as cli; sys.exit(cli.main({['run', *JOB, *OFFLINE]}))"
    process = python(f"import sys; sys.modules[{module!r}] = None; {start}")
    [line] = process.stderr.splitlines()
    assert (process.returncode, line.endswith('pip install ".[cli]"')) == (2, True)


def test_a_refused_key_stops_the_run_and_stays_out_of_the_outputs(sim, capsys, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "sk-ant-simulated-secret-0123456789")
    sim.faults = lambda _: Status(401, f"Invalid key {key}")
    assert run(*JOB, *on(sim)) == 1
    assert (len(sim.requests), set(column("status"))) == (1, {"Failed", "Not reviewed"})
    assert key not in capsys.readouterr().err
    assert not any(key.encode() in path.read_bytes() for path in OUT.iterdir())
