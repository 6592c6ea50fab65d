name: Wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths: [algorithms/logesp/_methods/simd/**, hatch_build.py, pyproject.toml, .github/workflows/wheels.yml]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      # The library knows nothing of Python, so one wheel serves every version.
      CIBW_BUILD: cp311-*
      CIBW_SKIP: "*musllinux*"
      CIBW_ARCHS: native
      CIBW_ENVIRONMENT: PYTHONUTF8=1
      CIBW_TEST_COMMAND: logesp verify --method simd
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install cibuildwheel
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
