"""Measure OCR on scans made from real contracts, against the text that their pages really hold.

Usage: python -m benchmarks.ocr DATA_FOLDER [--whole]    (the folder that holds cuad-pdf/)

It scans two pages from each of five files, or with --whole every page of them.
"""

import argparse
import io
import re
import time
from collections import Counter
from pathlib import Path

import numpy
import pypdfium2 as pdfium
from PIL import Image, ImageFilter
from rapidfuzz.distance import Levenshtein

from forkreduce.files import load

DPI = 200


def scanned(page: pdfium.PdfPage, seed: int) -> bytes:
    """A PDF of the page as an office scanner gives it: a little askew, blurred, grainy and saved as JPEG."""
    chance = numpy.random.default_rng(seed)
    picture = page.render(scale=DPI / 72, grayscale=True).to_pil().convert("L")
    picture = picture.rotate(chance.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=255)
    pixels = numpy.asarray(picture.filter(ImageFilter.GaussianBlur(0.5)))
    grainy = (pixels + chance.normal(0, 8, pixels.shape)).clip(0, 255).astype("uint8")
    file = io.BytesIO()
    Image.fromarray(grainy).save(file, "PDF", resolution=DPI, quality=60)
    return file.getvalue()


def words(text: str) -> list[str]:
    """Runs of letters and digits. Case counts, as does the point or comma inside a figure. Other marks do not."""
    return re.findall(r"[^\W_]+(?:(?<=\d)[.,]\d+)*", text)


def measure(page: pdfium.PdfPage, seed: int) -> Counter[str]:
    expected = words(page.get_textpage().get_text_range())
    scan = scanned(page, seed)
    start = time.process_time()
    document = load(scan, name="scan.pdf", partial=True)
    seconds = time.process_time() - start
    found = words("\n".join(block.text for block in document.blocks))
    return Counter(
        pages=1,
        unread=len(document.unread_pages),
        words=len(expected),
        errors=Levenshtein.distance(expected, found),
        lost=(Counter(expected) - Counter(found)).total(),
        milliseconds=round(1000 * seconds),
    )


def row(name: str, counts: Counter[str]) -> str:
    rates = " | ".join(f"{counts[kind] / counts['words']:.2%}" for kind in ("errors", "lost"))
    seconds = counts["milliseconds"] / counts["pages"] / 1000
    return f"| {name} | {counts['pages']} | {counts['unread']} | {counts['words']:,} | {rates} | {seconds:.1f} |"


def main(data: Path, whole: bool) -> None:
    print("| File | Pages | Unread | Words | Word error rate | Words not found | CPU seconds a page |")
    print("|---|---|---|---|---|---|---|")
    total: Counter[str] = Counter()
    for path in sorted((data / "cuad-pdf").glob("*.pdf"))[:5]:
        pages = [page for page in pdfium.PdfDocument(path) if page.get_textpage().count_chars() > 200]
        if not whole:
            pages = [pages[len(pages) // 3], pages[2 * len(pages) // 3]]
        counts = sum((measure(page, seed) for seed, page in enumerate(pages)), Counter())
        print(row(path.stem[:20], counts), flush=True)
        total += counts
    print(row("All", total))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--whole", action="store_true")
    main(**vars(parser.parse_args()))
