name: Benchmark history

on:
  push:
    branches: [main]
  workflow_dispatch:

concurrency:
  group: history

permissions:
  contents: write
  pages: write
  id-token: write

jobs:
  history:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: sudo apt-get update && sudo apt-get install -y valgrind
      - name: Fetch the results so far
        run: |
          if git rev-parse --verify --quiet origin/asv-results; then
            git worktree add -B asv-results .asv/results origin/asv-results
          else
            git worktree add --orphan -b asv-results .asv/results
          fi
      # Every runner has a new host name, so the results are filed under a fixed one.
      - name: Measure this commit
        run: |
          python -m pip install -c constraints.txt ".[bench]"
          asv machine --yes
          asv machine --machine github-ubuntu --os Linux --arch x86_64 --cpu varies --num_cpu "$(nproc)" --ram varies
          asv run --machine github-ubuntu --show-stderr "HEAD^!"
      - name: Keep the results
        working-directory: .asv/results
        run: |
          git add --all
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --message "Add the results of $GITHUB_SHA"
          git push origin asv-results
      - run: asv publish
      - uses: actions/upload-pages-artifact@v3
        with:
          path: .asv/html
      - id: pages
        uses: actions/deploy-pages@v4
