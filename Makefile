PYTHON ?= python3
MODEL ?= smollm2-360m
BIN := .venv/bin
READY := .venv/ready
LOWEST := .venv-lowest

ifneq ($(wildcard ../shared/data),)
export FSRA_DATA_MIRROR ?= $(abspath ../shared/data)
endif

.PHONY: reproduce test lab setup extras serve smoke notebooks benchmarks lowest

reproduce: $(READY)
	$(BIN)/fsra reproduce $(ARGS)

# Without the data, the tests that need it are skipped and listed.
# EXTRAS=1 adds those that need `make extras`, pdflatex or Chromium, and that of the wheel.
test: $(if $(EXTRAS),extras,$(READY))
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/fsra data download || echo "The tests that need the papers' data will be skipped."
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(if $(EXTRAS),-m "not live") $(ARGS)

# The tests that start no kernel, and one replay, with each dependency at the lowest version
# that is admitted. Then the model calls again, with the newest openai that is admitted.
lowest: $(LOWEST)/ready
	$(LOWEST)/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal \
		--ignore tests/test_reproduce.py --ignore tests/test_site.py \
		-k "not nbval and not every_notebook" $(ARGS)
	$(LOWEST)/bin/fsra reproduce 03 --check
	PYTHONPATH=$(abspath $(LOWEST))/newest $(LOWEST)/bin/pytest --quiet \
		tests/test_endpoint.py tests/test_outside.py

lab: $(READY)
	$(BIN)/jupyter lab notebooks/00_quickstart.ipynb

setup: $(READY)

# What forecasters, Dask, live memory runs, collection and the browser tests need.
# The agent frameworks need a newer openai, so they get a folder of their own.
extras: $(READY)
	$(BIN)/pip install --quiet --constraint requirements.txt torch==2.13.0 --editable \
		".[forecast,dask,embed,collect,browser]"
	$(BIN)/pip install --quiet --no-warn-conflicts --upgrade --target .venv/frameworks \
		$$(sed -n 's/^frameworks = \[\(.*\)\]/\1/p' pyproject.toml | tr -d '",')
	$(BIN)/python -c "from fsra.llm.similarity import local_model; local_model()"

serve:
	PYTHON=$(PYTHON) MODEL=$(MODEL) bash scripts/serve_model.sh

smoke: $(READY)
	$(BIN)/pytest -m live

# Refresh the committed figures and the outputs of the notebooks.
notebooks: $(READY)
	$(BIN)/fsra reproduce --out figures
	$(BIN)/python scripts/refresh_notebooks.py

benchmarks: $(READY)
	$(BIN)/python benchmarks/run.py $(ARGS)

$(LOWEST)/ready: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/pip install --quiet --constraint $(LOWEST)/lowest.txt --editable ".[test]"
	$(LOWEST)/bin/pip install --quiet --no-warn-conflicts --target $(LOWEST)/newest "openai>=3,<4"
	touch $@

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fsra needs Python 3.11 or later. Name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@
