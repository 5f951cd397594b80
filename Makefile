PYTHON ?= python3
BIN := .venv/bin
STAGE := build/lint

.PHONY: demo test lint

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/.installed
	$(BIN)/trialwise demo demo

# Ordered by their number of tests, the slowest files would come last and leave a core idle.
test: .venv/.installed
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

# mypy and import-linter look at a copy that is laid out as the installed package is.
lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(STAGE) && mkdir -p $(STAGE)
	cp -R src/trialwise $(STAGE)/ && cp -R pipelines rois $(STAGE)/trialwise/
	$(BIN)/mypy $(STAGE)/trialwise
	PYTHONPATH=$(STAGE) $(BIN)/lint-imports --no-cache
