PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve test lint chaos episodes bench

demo: $(VENV)/.base
	@$(BIN)/python manage.py demo

serve: $(VENV)/.base
	@$(BIN)/python manage.py serve --port $(PORT)

test: $(VENV)/.test
	$(BIN)/python manage.py test example_project
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m "not slow and not services"

lint: $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

chaos: $(VENV)/.services
	$(BIN)/python -m tests.chaos $(ARGS)

episodes: $(VENV)/.services
	$(BIN)/python -m tests.episodes $(ARGS)

bench: $(VENV)/.services
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

EXTRAS_test := [test]
EXTRAS_lint := [test,lint,postgres,redis]
EXTRAS_services := [test,postgres,redis,services]

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".$(EXTRAS_$*)"
	@touch $@
