"""Time `load` on 10, 100 and 1,000 pages of a real contract, in each format.

Usage: python -m benchmarks.loading DATA_FOLDER    (the folder that holds files/cuad-02-contract.pdf)
"""

import html
import sys
import time
import tracemalloc
from itertools import cycle, groupby, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import pypdfium2 as pdfium

from forkreduce.files import load

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def write_pdf(path: Path, contract: Path, pages: int) -> None:
    source, copy = pdfium.PdfDocument(contract), pdfium.PdfDocument.new()
    copy.import_pages(source, list(islice(cycle(range(len(source))), pages)))
    copy.save(path)


def write(path: Path, contract: Path, pages: int) -> None:
    if path.suffix == ".pdf":
        return write_pdf(path, contract, pages)
    by_page = [[block.text for block in page] for _, page in groupby(load(contract).blocks, lambda block: block.page)]
    texts = [text for page in islice(cycle(by_page), pages) for text in page]
    if path.suffix == ".docx":
        body = "".join(f"<p><r><t>{html.escape(line)}</t></r></p>" for text in texts for line in text.split("\n"))
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            archive.writestr("word/document.xml", f'<document xmlns="{WORD}"><body>{body}</body></document>')
    elif path.suffix == ".html":
        path.write_text("".join(f"<p>{html.escape(text)}</p>" for text in texts), encoding="utf-8")
    else:
        path.write_text("\n\n".join(texts), encoding="utf-8")
    return None


def seconds(path: Path) -> float:
    start = time.process_time()
    load(path)
    return time.process_time() - start


def peak_megabytes(path: Path) -> float:
    tracemalloc.start()
    load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(data: Path) -> None:
    print("| Format | Pages | CPU seconds (best of 3) | ms a page | Peak traced heap, MB |\n|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for suffix in (".pdf", ".docx", ".html", ".md", ".txt"):
            for pages in (10, 100, 1000):
                path = Path(folder, f"contract{suffix}")
                write(path, data / "files" / "cuad-02-contract.pdf", pages)
                best = min(seconds(path) for _ in range(3))
                print(f"| {suffix} | {pages} | {best:.3f} | {best / pages * 1000:.2f} | {peak_megabytes(path):.1f} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
