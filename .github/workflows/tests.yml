name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      PYTHONUTF8: "1"
    steps:
      # Some tests run the released commits.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y valgrind
      - if: runner.os == 'Linux'
        run: .ci/run
      - if: runner.os != 'Linux'
        run: python -m pip install -c constraints.txt -e ".[dev]"
      - if: runner.os == 'macOS'
        run: python -m pytest -n auto
      # The project's own benchmarks need a POSIX system.
      - if: runner.os == 'Windows'
        run: python -m pytest -n auto --ignore tests/benchmarks

  lowest-versions:
    strategy:
      fail-fast: false
      matrix:
        extra: ["", torch, jax, cuda12, cuda13, parquet, safetensors, report, search, bench]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python .ci/extra.py ${{ matrix.extra }}
