PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs dist test-installs test-lowest

demo: .venv/installed
	rm -rf demo
	$(BIN)/kotree init demo --example sor
	$(BIN)/kotree run demo/sor.kotree --jobs 300 --db demo/kotree.db
	$(BIN)/kotree report --db demo/kotree.db --out demo/report.html

# Hundreds of tests start kotree, and each would compile it anew without its bytecode.
# Many wait for a server, a cluster or a browser, so a third process keeps two cores busy.
# By default, malloc would give NumPy's arrays back to the system and fault them in again.
test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 \
		MALLOC_TRIM_THRESHOLD_=268435456 MALLOC_MMAP_THRESHOLD_=33554432 \
		$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --site-dir site

dist: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m build

test-installs:
	PYTHON=$(PYTHON) .ci/installs

test-lowest:
	PYTHON=$(PYTHON) .ci/lowest

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
