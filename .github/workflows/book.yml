name: Test and publish the book

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      ANCHORWARE_CACHE: ${{ github.workspace }}/.data_cache
      ANCHORWARE_REQUIRE_BROWSER: 1
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - name: Install torch's CPU build
        run: |
          python -m venv .venv
          .venv/bin/pip install "$(grep '^torch==' requirements.txt)" --index-url https://download.pytorch.org/whl/cpu
      - run: make lint
      - uses: actions/cache@v6
        with:
          path: .data_cache/data
          key: data-${{ hashFiles('src/anchorbook/datasets/*.py') }}
      - name: Download Covertype and the regression tasks
        run: |
          .venv/bin/python -c "
          from anchorbook.datasets import covertype, uci
          covertype.paths(), [file.path() for file in uci.FILE_OF.values()]"
      - run: make test
      - run: make verify
      - run: make installs
      - run: make book
        env:
          BOOK_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
          BOOK_BRANCH: ${{ github.event.repository.default_branch }}
      - name: Name the tables that were not verified
        run: |
          echo "Kaggle gives M5 and Predict Future Sales only with a login, and PPG-DaLiA is 2.9 GB," \
            "so no sample of their stored tables was recomputed." \
            | tee -a "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  library:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      ANCHORWARE_OFFLINE: 1
      OMP_NUM_THREADS: 1
      PYTHONUTF8: 1
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: python -m pip install -r requirements.txt -e .
      - run: python -m pytest -n 2 --dist loadgroup tests src/anchorware --ignore tests/book

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
