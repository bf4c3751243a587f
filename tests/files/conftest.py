import sys

import pytest


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def no_ocr(monkeypatch):
    """As if the `ocr` extra were not installed."""
    monkeypatch.setitem(sys.modules, "rapidocr", None)
