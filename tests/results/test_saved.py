import gc
import json
import math
import os
import threading
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PrivateAttr,
    RootModel,
    computed_field,
    create_model,
    field_serializer,
)
from pydantic.alias_generators import to_camel

from forkreduce import (
    Block,
    CitationCheck,
    CitationRepair,
    Document,
    ForkReduceError,
    Policy,
    Query,
    RunError,
    RunResult,
    build,
)
from forkreduce.results.saving import result_from_data, result_to_data
from simulator import CACHES, Simulator, model_at
from tests.support import LEASE, OUTPUTS, ROOT, Answer, Claim, Rows, Script, questions


def again(result, outputs=OUTPUTS):
    return RunResult.from_json(result.to_json(), outputs=outputs)


def eventful():
    """Two rounds and a tree of merges, with a repair, a made-up quote, a filtered answer and a failure."""

    def respond(call):
        if call.wants == "Claim" and "question 2" in str(call.messages):
            return {"quote": "five years" if call.continues else "six years", "block_id": "term"}
        if call.wants == "Claim" and "question 3" in str(call.messages):
            return {"quote": "ten elephants", "block_id": "pets"}
        if call.question == "question 4":
            raise RuntimeError("broken")
        return {"quote": None, "block_id": None} if call.question == "question 5" else None

    def follow(state, session):
        return [Query("and then?", Claim, "next", history=state.results[0].messages)]

    plan = Script(respond).session().map(questions(6, Claim))
    plan = plan.check(CitationCheck(), repair=CitationRepair()).filter(lambda claim: claim.quote)
    return plan.reduce(output=Rows, max_batch=3).followup(follow).run_sync()


@pytest.fixture(scope="module")
def result():
    return eventful()


def test_a_result_loads_back_whole(result, tmp_path):
    result.save(tmp_path / "run.json")
    loaded = RunResult.load(tmp_path / "run.json", outputs=OUTPUTS)
    assert {answer.status for answer in loaded.answers.values()} == {"ok", "needs_review", "filtered", "failed"}
    assert loaded == result
    assert repr(loaded) == repr(result)
    assert loaded.to_json() == result.to_json()


def test_evidence_and_verdicts_survive(result):
    def traced(run):
        claims = [*run.merged.items, *run.rounds[0].merged.items, *run.answers.values(), run.answers["q1"].output, "q2"]
        return [(run.evidence(claim), run.verified(claim)) for claim in claims]

    assert traced(again(result)) == traced(result)
    assert {(bool(spans), verified) for spans, verified in traced(result)} >= {(True, True), (False, False)}


def test_objects_are_shared_as_before(result):
    def sharing(run):
        objects = [run.merged, *run.answers.values(), *run.results, *run.failures, *run.reports]
        for record in run.rounds:
            objects += [record.merged, record.report, *record.results, *record.outputs, *record.failures]
        for call in run.results:
            objects += [call.output, call.failure, *call.messages]
        firsts = {}
        return [firsts.setdefault(id(value), len(firsts)) for value in objects]

    loaded = again(result)
    assert sharing(loaded) == sharing(result)
    assert len({id(call.messages[0].parts[0].content) for call in loaded.results}) == 1


def test_plain_data_survives_a_writer_that_sorts_keys():
    result = Script().session().map(questions(12, Claim)).reduce(output=Rows).run_sync()
    loaded = result_from_data(json.loads(json.dumps(result_to_data(result), sort_keys=True)), OUTPUTS)
    assert loaded == result
    assert (list(loaded.answers), list(loaded.sources)) == (list(result.answers), list(result.sources))


def test_format_1_still_loads():
    """The fixture is never made again: it stands for the files that users already have."""
    loaded = RunResult.load(ROOT / "tests/formats/result-1.json", outputs=OUTPUTS)
    assert [span.text for span in loaded.evidence(loaded.merged.items[0])] == ["five years"]
    assert [answer.status for answer in loaded.answers.values()] == ["ok", "failed"]
    assert loaded.usage.input_tokens == 200


async def test_each_long_text_is_held_once():
    async def run(word, count):
        session = build(Script().model, documents=f"{word} " + "x" * 20_000, instructions="Be exact.", outputs=[Answer])
        return await session.map(questions(count)).run()

    whole, part = await run("whole", 30), await run("part", 30)
    whole.results += part.results
    text = whole.to_json()
    assert text.count("x" * 20_000) == 2
    assert text.count("Be exact.") == 1
    assert again(whole) == whole
    assert len((await run("whole", 300)).to_json()) < 11 * (len((await run("whole", 30)).to_json()) - 18_000) + 20_000


@pytest.mark.parametrize("cache", CACHES)
async def test_a_loaded_transcript_continues_its_branch(cache):
    with Simulator(strict=True) as sim:
        session = build(sim.model(cache), documents="The rent is 900 euro. " * 1500, outputs=[Answer])
        result = await session.map(questions(2)).run()
        loaded = again(result, [Answer])
        for run in (result, loaded):
            answer = await session.ask(Query("Why?", Answer, history=run.answers["q1"].messages))
            assert answer.status == "ok"
            assert answer.cache_hit_tokens > 0
        assert loaded == result
        assert sim.requests[-1].body == sim.requests[-2].body


async def test_a_key_in_the_base_url_is_not_saved():
    with Simulator() as sim:
        model = model_at(sim.url.replace("//", "//me:url-secret@"), "automatic")
        result = await build(model, documents=LEASE, outputs=[Answer]).map(questions(1)).run()
    assert result.complete
    assert "url-secret" not in result.to_json()


async def test_the_partial_result_of_an_error_can_be_saved():
    with pytest.raises(RunError) as caught:
        await Script().session().map(questions(3)).filter(lambda answer: 1 / 0).run()
    assert again(caught.value.result) == caught.value.result


async def test_odd_text_and_several_documents():
    blocks = [Block(block_id="a", text='契約 "😀" \\u0000', meta={"page": "2"})]
    documents = [Document(doc_id="d", blocks=blocks, unread_pages=[3]), Document(doc_id="d", blocks=blocks)]
    script = Script(lambda call: '{"text": "\ud800"}' if call.question == "question 1" else None)
    session = script.session(documents=documents, show_meta=["page"], policy=Policy(context_limit=10**6))
    result = await session.map([*questions(2), Query("half \udfff\x00", Answer, "half")]).run()
    assert RunResult.from_json(result.to_json().encode(), outputs=OUTPUTS) == result


class Level(Enum):
    HIGH = "high"


@dataclass(frozen=True)
class Party:
    name: str
    since: date


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, extra="forbid", frozen=True)
    due_date: date
    signed: datetime = Field(validation_alias="in", serialization_alias="out")
    fee: Decimal
    notice: timedelta
    level: Level
    pair: tuple[int, str]
    party: Party

    @computed_field
    def year(self) -> int:
        return self.due_date.year


class Tags(RootModel[set[str]]):
    pass


class Converting(BaseModel):
    """Validating its own JSON would give another value."""

    model_config = ConfigDict(extra="allow")
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]
    note: str = Field(exclude=True)
    inner: Strict
    link: HttpUrl
    ref: UUID
    tags: Tags
    by_year: dict[int, float]
    _seen: int = PrivateAttr(7)

    @field_serializer("ref")
    def shorten(self, ref):
        return str(ref)[:4]


class Loose(BaseModel):
    limit: float
    anything: Any


STRICT = {
    "dueDate": "2031-02-03",
    "in": "2030-01-01T10:00:00+02:00",
    "fee": "1200.50",
    "notice": "P30D",
    "level": "high",
    "pair": [1, "a"],
    "party": {"name": "Tenant", "since": "2020-01-01"},
}
CONVERTING = {"cents": 3, "note": "n", "inner": STRICT, "link": "https://example.com/a", "ref": str(UUID(int=5))}


@pytest.mark.parametrize(
    ("output", "reply"),
    [
        (Strict, STRICT),
        (Converting, CONVERTING | {"tags": ["a"], "by_year": {"2020": 1.5}, "more": {"$": 1}}),
        (Loose, {"limit": math.inf, "anything": {"$": "date", "value": [None]}}),
    ],
)
async def test_outputs_keep_their_values_and_types(output, reply):
    result = await Script(lambda call: reply).session(outputs=[output]).map(questions(1, output)).run()
    assert result.complete
    loaded = again(result, [output])
    assert loaded == result
    assert repr(loaded.answers["q1"].output) == repr(result.answers["q1"].output)
    json.loads(result.to_json(), parse_constant=pytest.fail)


async def test_a_merge_that_lost_an_invented_id_loads():
    cited = create_model("Cited", source_ids=(list[str], Field(min_length=1)))
    script = Script(lambda call: {"source_ids": ["invented"]} if call.wants == "Cited" else None)
    result = await script.session(outputs=[Answer, cited]).map(questions(1)).reduce(output=cited).run()
    assert result.merged.source_ids == []
    assert again(result, [Answer, cited]) == result


def with_meta(result, meta):
    answer = result.answers["q1"]
    changed = replace(answer, query=replace(answer.query, meta=meta))
    return again(RunResult(None, [], [changed], result.usage, [], [])).results[0].query.meta


scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False), st.text(), st.just("$"), st.binary()),
    *(st.dates(), st.datetimes(timezones=st.just(UTC)), st.decimals(allow_nan=False), st.uuids()),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(scalars, inner) | st.frozensets(scalars)
)


@given(values)
def test_ordinary_meta_comes_back_equal(result, value):
    assert with_meta(result, {"value": value}) == {"value": value}


def test_odd_meta_never_fails(result):
    class Unprintable:
        def __repr__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    meta = {"lock": threading.Lock(), "type": int, "loop": loop, "bad": Unprintable(), "nan": math.nan}
    meta |= {"answer": Answer(text="a"), "level": Level.HIGH, "keyed": {Party("a", date.min): 1}, "huge": 10**5000}
    loaded = with_meta(result, meta)
    assert list(loaded) == list(meta)
    assert (loaded["type"], loaded["loop"], loaded["bad"]) == ("<class 'int'>", ["..."], "<Unprintable>")
    assert (loaded["answer"], loaded["level"]) == (Answer(text="a"), "high")
    assert math.isnan(loaded["nan"])


def refusal(text, outputs=OUTPUTS):
    with pytest.raises(ForkReduceError) as caught:
        RunResult.from_json(text, outputs=outputs)
    return str(caught.value)


def test_clear_errors(result, tmp_path):
    text = result.to_json()
    assert refusal(text, [Claim]) == "The result holds a Rows. Add that type to outputs=[...]."
    assert "Add that type" in refusal(text.replace('"type":"Rows"', '"type":"pathlib.Path"'))
    assert "list of BaseModel" in refusal(text, Claim)
    assert "type changed" in refusal(text, [Claim, create_model("Rows", total=int)])
    assert "newer version" in refusal(text.replace('"version":2', '"version":3'))
    assert all("damaged" in refusal(bad) for bad in (text[:-50], "", b"\xff\x00\xfe"))
    assert all("not a saved result" in refusal(other) for other in ("[]", "null", '{"version": 1}'))
    with pytest.raises(ForkReduceError, match=r"absent\.json: No such file"):
        RunResult.load(tmp_path / "absent.json", outputs=OUTPUTS)
    assert gc.isenabled()


def test_a_type_that_lost_a_field_does_not_drop_it_silently(result):
    assert "type changed" in refusal(result.to_json(), [Claim, create_model("Rows", entries=(list[str], []))])


@hypothesis_settings(max_examples=150)
@given(st.randoms(use_true_random=False))
def test_any_damage_gives_a_result_or_a_clear_error(result, dice):
    node = data = json.loads(result.to_json())
    while True:
        key = dice.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or dice.random() < 0.2:
            break
        node = node[key]
    node[key] = dice.choice([None, "x", -1, 10**6, [], {}, [[]]])
    try:
        assert repr(RunResult.from_json(json.dumps(data), outputs=OUTPUTS)).startswith("RunResult(")
    except ForkReduceError as error:
        assert error.code in ("bad_saved_result", "missing_output")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again(result, tmp_path, encoding):
    (tmp_path / "run.json").write_text(json.dumps(json.loads(result.to_json()), indent=2), encoding)
    assert RunResult.load(tmp_path / "run.json", outputs=OUTPUTS) == result


def test_saving_is_private_and_all_or_nothing(result, tmp_path, monkeypatch):
    path = tmp_path / "new" / "run.json"
    result.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("earlier")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ForkReduceError, match="No space left"):
        result.save(path)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("run.json", "earlier")]
    with pytest.raises(ForkReduceError, match="not a file"):
        result.save(tmp_path)
