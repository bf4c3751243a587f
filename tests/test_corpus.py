import asyncio
import gc
import re
import weakref

import pytest
from pydantic_ai.exceptions import ModelHTTPError

from forkreduce import (
    Block,
    Budget,
    CitationCheck,
    Corpus,
    CorpusResult,
    Document,
    ForkReduceError,
    Policy,
    Query,
    UnregisteredOutputError,
)
from simulator import Simulator
from tests.files.making import SCAN, lines, pdf
from tests.support import OUTPUTS, Answer, Claim, Claims, Rows, Script, Summary, questions


def lease(number):
    text = f"Lease {number} runs for five years."
    return Document(doc_id=f"lease-{number}", blocks=[Block(block_id="term", text=text)])


def leases(count):
    return [lease(number) for number in range(count)]


def corpus_of(script, paths, policy=None, **options):
    return Corpus(script.model, paths, outputs=OUTPUTS, policy=policy or Policy(retry_backoff=0), **options)


def ask(count, output=Answer):
    return lambda session: session.map(questions(count, output))


def review(session):
    return session.map(questions(2, Claim)).check(CitationCheck()).reduce(output=Rows)


def document_of(call):
    found = re.search(r'\[document id="(.*?)"', str(call.messages[0].parts[0].content))
    return found and found[1]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


async def test_each_document_gets_its_own_result_with_evidence():
    result = await corpus_of(Script(), leases(3)).run(review)
    assert result.complete and list(result.documents) == ["lease-0", "lease-1", "lease-2"]
    assert (result.usage.requests, result.usage.input_tokens) == (9, 900)
    for name, document in result.documents.items():
        row = document.result.merged.items[0]
        (span,) = document.result.evidence(row)
        assert result.evidence(row) == result.evidence(document.result.merged.items) == [span] and span.document == name
        assert document.result.documents.block_text(span.block)[span.start : span.end] == "five years"
    assert "3/3 complete" in repr(result) and len(repr(result)) < 200


def test_run_sync_twice_with_progress(capsys):
    corpus = corpus_of(Script(), leases(3))
    assert corpus.run_sync(ask(2), progress=True).complete
    assert "3/3 documents done" in capsys.readouterr().err
    assert corpus.run_sync(ask(2)).usage.requests == 6


async def test_a_folder_reports_every_file_but_hidden_and_lock_files(tmp_path):
    write(tmp_path, {"b.txt": "Two.", "a.TXT": "One.", "sub/a.txt": "Three.", "x.dwg": "?", "empty.txt": ""})
    write(tmp_path, {".DS_Store": "?", "~$b.docx": "?", ".git/c.txt": "?"})
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    result = await corpus_of(Script(), [tmp_path, tmp_path / "b.txt", str(tmp_path / "gone.txt")]).run(ask(1))
    assert list(result.documents) == ["a.TXT", "b.txt", "empty.txt", "sub/a.txt", "x.dwg", "gone.txt"]
    codes = {name: failure.code for name, failure in result.failures.items()}
    assert codes == {"empty.txt": "no_text", "x.dwg": "unknown_file_type", "gone.txt": "missing_file"}
    assert not result.complete and result.documents["sub/a.txt"].complete


def test_names_are_unique(tmp_path):
    write(tmp_path, {"old/a.txt": "One.", "new/a.txt": "Two.", "new/x::y\nz.txt": "Three."})
    (tmp_path / "none").mkdir()
    folders = [tmp_path / "old", tmp_path / "new", tmp_path / "none"]
    corpus = corpus_of(Script(), [*folders, lease(1), lease(1), lease(1)])
    assert corpus.names == ["old/a.txt", "new/a.txt", "x:y z.txt", "none", "lease-1", "lease-1 (2)", "lease-1 (3)"]


async def test_mistakes_are_refused_before_any_call(tmp_path):
    script = Script()
    for paths in ([], tmp_path, [3], ""):
        with pytest.raises(ForkReduceError):
            corpus_of(script, paths)
    corpus = Corpus(script.model, leases(3), outputs=[Answer, Claims])
    with pytest.raises(UnregisteredOutputError):
        await corpus.run(review)
    with pytest.raises(UnregisteredOutputError):
        await corpus.run(ask(1), reduce=Rows)
    with pytest.raises(ForkReduceError, match="must return a plan"):
        await corpus.run(lambda session: None)
    with pytest.raises(ForkReduceError, match="source_ids"):
        await corpus.run(ask(1), reduce=Claims)
    assert not script.calls


async def test_an_overflow_and_raising_hooks_stay_with_their_documents():
    def respond(call):
        if document_of(call) == "lease-0":
            raise ModelHTTPError(400, "m", "prompt is too long: 9000 tokens > 4000 maximum")

    def recipe(session):
        name = session.documents.documents[0].doc_id
        if name == "lease-1":
            raise KeyError("no checklist")
        return session.map(questions(3)).filter(lambda _: 1 / (name != "lease-2"))

    result = await corpus_of(Script(respond), leases(5)).run(recipe)
    codes = {name: failure.code for name, failure in result.failures.items()}
    assert codes == {"lease-0": "context_overflow", "lease-1": "unexpected", "lease-2": "hook_error"}
    assert result.documents["lease-2"].result.answers["q1"].output.text == "question 1"
    assert result.documents["lease-3"].complete and result.documents["lease-4"].complete


async def test_a_bad_key_stops_every_document():
    def respond(call):
        raise ModelHTTPError(401, "m", "bad key")

    script = Script(respond)
    result = await corpus_of(script, leases(30)).run(ask(5))
    assert len(script.calls) <= 2 and result.usage.requests == len(script.calls)
    assert [failure.code for failure in result.failures.values()] == ["http_401"] * 30


async def test_a_spent_budget_leaves_finished_documents_and_a_rerun_goes_on(tmp_path):
    def run(most):
        policy = Policy(budget=Budget(max_requests=most))
        return corpus_of(script, leases(10), policy, store=tmp_path / "calls.db").run(ask(20))

    script = Script()
    first = await run(90)
    assert len(script.calls) == first.usage.requests == 90
    assert [document.complete for document in first.documents.values()][:3] == [True] * 3
    assert sum(bool(d.result) and not d.complete for d in first.documents.values()) <= 2
    last = first.documents["lease-9"]
    assert last.result is None and last.failure.code == "budget_exceeded"
    assert (await run(110)).complete and len(script.calls) == 200


async def test_stored_answers_replay_after_the_budget_is_spent(tmp_path):
    await corpus_of(Script(), [lease(7)], store=tmp_path / "calls.db").run(ask(2))
    policy = Policy(budget=Budget(max_requests=1))
    result = await corpus_of(Script(), leases(8), policy, store=tmp_path / "calls.db").run(ask(2))
    assert result.documents["lease-7"].complete and result.documents["lease-6"].result is None


@pytest.mark.parametrize(("count", "most_active"), [(20, 2), (1, 5)])
async def test_few_documents_are_active_and_they_fill_one_concurrency_limit(count, most_active):
    async def respond(call):
        # A warm-up that all else waits for must be answered before the slots can fill.
        while script.peak < 4 and (call.question != "question 1" or (count == 1 and ended)):
            await asyncio.sleep(0.001)

    def recipe(session):
        active.append(len(active) + 1 - len(ended))
        return session.map(questions(count))

    script, active, ended = Script(respond), [], []
    async for event in corpus_of(script, leases(12), Policy(concurrency=4)).stream(recipe):
        ended.append(event)
    assert [event.kind for event in ended] == ["document_ready"] * 12 + ["corpus_finished"]
    assert script.peak == 4 and max(active) <= most_active


async def test_stop_gives_what_is_done():
    stream = corpus_of(Script(), leases(20)).stream(ask(10), reduce=Rows)
    async for event in stream:
        stream.stop()
        result = getattr(event, "result", None)
    assert len(result.documents) == 20 and result.documents["lease-0"].complete and not result.complete
    assert result.failures["lease-19"].code == "cancelled" and result.merged is None


async def test_cancelling_leaves_no_task_behind():
    script = Script(lambda call: asyncio.Event().wait())
    task = asyncio.ensure_future(corpus_of(script, leases(9)).run(ask(3)))
    while len(script.calls) < 2:
        await asyncio.sleep(0.001)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert script.in_flight == 0 and len(asyncio.all_tasks()) == 1


async def test_the_final_reduce_traces_to_document_and_question(tmp_path):
    def respond(call):
        if document_of(call) == "lease-1" and call.question == "question 2":
            raise ModelHTTPError(400, "m", "no")

    script = Script(respond)
    corpus = corpus_of(script, [*leases(2), tmp_path / "gone.pdf"])
    result = await corpus.run(ask(2, Claim), reduce=Summary, reduce_instructions="Compare the terms.")
    cited = [result.sources[name] for name in result.merged.source_ids]
    assert cited == [("lease-0", "q1"), ("lease-0", "q2"), ("lease-1", "q1")]
    assert [(span.document, span.text) for span in result.evidence(result.merged)] == [
        ("lease-0", "five years"),
        ("lease-1", "five years"),
    ]
    assert result.verified(result.merged) and not result.verified("lease-1::q2")
    assert result.report.failed == ["lease-1::q2", "gone.pdf"] and not result.complete
    (merge,) = script.asked("Summary")
    assert document_of(merge) is None and "Compare the terms." in merge.tail and "about gone.pdf" in merge.tail
    assert result.usage.requests == len(script.calls)


async def test_a_finished_document_keeps_no_session():
    def recipe(session):
        sessions.append(weakref.ref(session))
        return review(session)

    sessions = []
    result = await corpus_of(Script(), leases(4)).run(recipe)
    gc.collect()
    assert result.complete and [session() for session in sessions] == [None] * 4


async def test_partial_reads_a_pdf_with_scanned_pages_and_is_not_complete(tmp_path):
    write(tmp_path, {"scan.pdf": pdf(lines("first"), SCAN)})
    result = await corpus_of(Script(), tmp_path / "scan.pdf", partial=True).run(ask(1))
    assert result.documents["scan.pdf"].result.answers["q1"].status == "ok" and not result.complete


async def test_the_bill_the_cache_and_the_estimate_agree(tmp_path):
    filler = "\n\n".join(f"Clause {n}. The parties shall keep record number {n} in good order." for n in range(400))
    write(tmp_path, {f"{n}.txt": f"Contract {n} is governed by the law of Norway.\n\n{filler}" for n in range(4)})
    write(tmp_path, {"notes.xyz": "?"})

    def recipe(session):
        return session.map([Query(f"Which law governs? ({n})", Claim) for n in range(20)]).check(CitationCheck())

    with Simulator() as sim:
        corpus = Corpus(sim.model("markers"), tmp_path, outputs=[Claim, Rows])
        estimate = corpus.estimate(recipe, reduce=Rows, answer_tokens=25)
        assert not sim.requests and "notes.xyz" in str(estimate)
        result = await corpus.run(recipe, reduce=Rows)
    assert result.usage.cost == pytest.approx(sim.bill.cost) and result.usage.cache_hit_rate > 0.9
    assert estimate.calls == sim.bill.requests == 81
    assert estimate.cost == pytest.approx(sim.bill.cost, rel=0.2)


async def test_a_saved_result_loads_with_its_evidence(tmp_path):
    result = await corpus_of(Script(), [*leases(2), tmp_path / "gone.pdf"]).run(review, reduce=Summary)
    path = tmp_path / "run.json"
    result.save(path)
    loaded = CorpusResult.load(path, outputs=OUTPUTS)
    assert loaded == result and len(loaded.evidence(loaded.merged)) == 2
    path.write_text(path.read_text().replace('"version":2', '"version":3', 1))
    with pytest.raises(ForkReduceError, match="newer version"):
        CorpusResult.load(path, outputs=OUTPUTS)
    path.write_text(path.read_text()[:-50])
    with pytest.raises(ForkReduceError, match="damaged"):
        CorpusResult.load(path, outputs=OUTPUTS)
