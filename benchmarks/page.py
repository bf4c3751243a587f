"""A large review page in Chromium: the time to write it, to open it, and to filter it. The answers are scripted."""

import argparse
import random
import shutil
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Page, sync_playwright

from forkreduce import Block, Citation, Corpus, CorpusResult, Document, Query
from forkreduce.report import to_html
from forkreduce.results.corpus import DocumentResult
from forkreduce.testing import KeywordModel

WORDS = Path(__file__).parent.parent.joinpath("examples/demo/contract.txt").read_text("utf-8").split()
SEARCHES = ["liability", "contract 12", "written notice", "e", "absent", ""]
# The clock stops once the browser has painted.
FILTER = """async ([name, value]) => {
    const control = document.querySelector(`.corpus [name=${name}]`);
    const start = performance.now();
    control.value = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


class Clause(Citation):
    found: bool
    answer: str | None


def review(documents: int, questions: int) -> CorpusResult[Any, Any, Any]:
    """One contract of about 45,000 characters is reviewed, and stands in every row."""
    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS, k=120)) for _ in range(60)]
    blocks = [Block(block_id=f"b{n}", text=text, meta={"page": str(n // 4 + 1)}) for n, text in enumerate(texts)]
    queries = [Query(f"What of {' '.join(chance.choices(WORDS, k=3))}?", Clause) for _ in range(questions)]
    corpus = Corpus(KeywordModel(), [Document(doc_id="contract", blocks=blocks)], outputs=[Clause])
    result = corpus.run_sync(lambda session: session.map(queries))
    run = result.documents.pop("contract").result
    for number in range(documents):
        result.documents[f"contract {number}.pdf"] = DocumentResult(f"contract {number}.pdf", run)
    return result


def measure(page: Page, path: Path) -> None:
    page.goto(path.as_uri())
    print(f"Opens in {page.evaluate(PAINTED) / 1000:.2f} s")
    indexed = page.evaluate("readLibrary().then(() => performance.now())")
    print(f"All documents can be searched after {indexed / 1000:.2f} s")
    filters = [*(("search", words) for words in SEARCHES), ("status", "attention"), ("status", "")]
    times = [page.evaluate(FILTER, list(each)) for each in filters]
    print(f"Filters in {statistics.median(times):.0f} ms (median), {max(times):.0f} ms (slowest)")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.page", description=__doc__)
    parser.add_argument("--documents", type=int, default=500)
    parser.add_argument("--questions", type=int, default=41)
    options = parser.parse_args()
    result = review(options.documents, options.questions)
    started = time.process_time()
    html = to_html(result)
    print(f"Written in {time.process_time() - started:.1f} s of CPU, {len(html) / 1e6:.0f} MB", flush=True)
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        path.write_text(html, encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(browser.new_page(viewport={"width": 1280, "height": 800}), path)


if __name__ == "__main__":
    main()
