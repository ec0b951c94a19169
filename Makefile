PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

CNNDM ?= data/cnndm

.PHONY: install run test lint bench gpu

install: .venv/installed

run: install
	$(BIN)/aes run recipes/shte_newsroom.yaml --sample

test: .venv/gensim
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/gensim
	$(BIN)/python benchmarks/speed $(CNNDM)

gpu: .venv/installed
	$(BIN)/pytest tests/training/test_cuda_graph.py
	$(BIN)/python benchmarks/speed $(CNNDM) gpu

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv/gensim: .venv/installed
	$(BIN)/aes install-gensim
	touch $@
