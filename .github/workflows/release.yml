name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install build .
      - name: Check the tag against the version
        run: test "$GITHUB_REF_NAME" = "v$(python -c 'import forkreduce; print(forkreduce.__version__)')"
      - run: python -m build
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
