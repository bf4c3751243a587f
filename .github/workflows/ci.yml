name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the servers
        run: |
          micromamba create -y -q -p "$RUNNER_TEMP/servers" -c conda-forge temporalio-cli postgresql
          echo "$RUNNER_TEMP/servers/bin" >> "$GITHUB_PATH"
      - run: make lint test
        env:
          # Those tests need a converted model, which .ci/run provides.
          PYTEST_ADDOPTS: --ignore tests/calls/test_llama.py
