PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
BOOK := $(BIN)/python -m anchorware.experiments.book
# On shared cores, threads slow small jobs down; the experiments use processes instead.
export OMP_NUM_THREADS ?= 1

.PHONY: book test lint reproduce expected bench

book: $(READY)
	$(BOOK) build

test: $(READY)
	ANCHORWARE_OFFLINE=1 $(BIN)/pytest -n 2 --dist loadgroup \
		--nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reproduce: $(READY)
	$(BOOK) reproduce $(CHAPTERS)

expected: $(READY)
	$(BOOK) expected $(CHAPTERS)

bench: $(READY)
	$(BIN)/python benchmarks/run.py

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@
