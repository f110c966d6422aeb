PYTHON ?= python3
PEER_PYTHON ?= python3.14
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --only-binary :all:
VERSION_CHECK := import sys; sys.exit(sys.version_info < (3, 15))
# Empty if .venv is missing, broken, or older than Python 3.15.
VENV_IS_USABLE := $(shell $(BIN)/python -c 'import pip; $(VERSION_CHECK)' 2>/dev/null && echo yes)

.PHONY: demo test lint bench reference create-venv

demo: .venv/installed
	$(BIN)/simlab run demo

test: .venv/installed
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Without PEER_PYTHON, the benchmarks skip the peers that need it, and say so.
bench: .venv/installed
	if $(PEER_PYTHON) -V >/dev/null 2>&1; then $(MAKE) .venv-peers/installed; fi
	$(BIN)/python -m benchmarks

reference: .venv/installed
	$(BIN)/python -m simlab.cli.reference docs/reference

create-venv:
	@$(PYTHON) -c '$(VERSION_CHECK)' 2>/dev/null || { \
		echo "simlab requires Python 3.15 or later, and PYTHON=$(PYTHON) is" \
			"$$($(PYTHON) -V 2>/dev/null || echo 'not available')." >&2; \
		echo "Install Python 3.15, and run: make $(MAKECMDGOALS) PYTHON=python3.15" >&2; \
		exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml constraints.txt $(if $(VENV_IS_USABLE),,create-venv)
	$(BIN)/python $(PIP_INSTALL) --constraint constraints.txt --build-constraint constraints.txt \
		--editable ".[dev]"
	touch $@

.venv-peers/installed: benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/python $(PIP_INSTALL) --requirement $<
	touch $@
