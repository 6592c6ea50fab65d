name: Regression gate

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # HEAD is the pull request merged into its base, and its first parent is that base.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - run: make bench-compare BASE=HEAD^1 ARGS="--summary $GITHUB_STEP_SUMMARY"
