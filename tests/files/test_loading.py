import subprocess
import sys

import pytest

from forkreduce.files import SUFFIXES
from tests.files.making import FULL_PAGE, SCAN, pdf, refusal

LOCK = f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"
REFUSED = {
    "scan.pdf": (pdf(SCAN, ""), "scanned_file"),
    "blank.pdf": (pdf(""), "no_text"),
    "locked.pdf": (pdf(FULL_PAGE, extra=[LOCK], trailer="/Encrypt 4 0 R /ID [<00> <00>]"), "encrypted_file"),
    "cut.pdf": (pdf(FULL_PAGE, FULL_PAGE)[:-600], "damaged_file"),
    "junk.pdf": ("%PDF-1.4 junk %%EOF", "damaged_file"),
    "long.pdf": (pdf(*[""] * 10_001), "file_too_large"),
    "locked.docx": (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted_file"),
    "old.docx": (b"\xd0\xcf\x11\xe0", "damaged_file"),
    "junk.docx": ("junk", "damaged_file"),
    "pdf.txt": (pdf(FULL_PAGE), "unknown_file_type"),
    "binary.txt": (bytes(range(256)) * 9, "damaged_file"),
    "spaces.txt": (" \n", "no_text"),
    "script.html": ("<script>draw()</script>", "no_text"),
    "deep.html": ("<div>" * 2000 + "a", "file_too_large"),
    "drawing.dwg": ("a", "unknown_file_type"),
    **{f"junk{suffix}": ("junk", "damaged_file") for suffix in (".doc", ".eml", ".msg", ".pptx", ".xlsx", ".zip")},
    "cut.rtf": (r"{\rtf1 The fee {\b is", "damaged_file"),
    "open_quote.csv": ('a,b\n"c,d\ne,f', "damaged_file"),
    "pdf.doc": (pdf(FULL_PAGE), "unknown_file_type"),
    "smime.eml": ("Content-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nAAAA", "encrypted_file"),
    "pgp.eml": ("Subject: a\n\n-----BEGIN PGP MESSAGE-----\n\nAAAA", "encrypted_file"),
    **{f"empty{suffix}": ("", "no_text") for suffix in SUFFIXES},
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(save, name):
    content, code = REFUSED[name]
    assert refusal(save(name, content), partial=True).code == code


def test_missing_files_and_folders(tmp_path):
    assert refusal(tmp_path / "gone.pdf").code == "missing_file"
    assert refusal(tmp_path).code == "unreadable_file"


@pytest.mark.parametrize(("name", "megabytes"), [("a.pdf", 500), ("a.txt", 50)])
def test_size_limits(save, name, megabytes):
    path = save(name, "")
    with path.open("wb") as file:
        file.truncate(megabytes * 1_000_000 + 1)
    assert f"limit of {megabytes} MB" in refusal(path).message


def test_without_the_extra_the_package_imports_and_load_gives_a_hint(save):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['chardet', 'markdown_it', 'pypdfium2', 'selectolax']));"
        "from forkreduce.files import load, split_text; print(split_text('a').doc_id); load(sys.argv[1])"
    )
    result = subprocess.run([sys.executable, "-c", code, save("a.pdf", pdf(FULL_PAGE))], capture_output=True, text=True)
    assert result.stdout == "doc\n"
    assert 'needs the "files" extra' in result.stderr.splitlines()[-1]
