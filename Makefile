PYTHON ?= python3
BIN := .venv/bin
HAS_BROWSER := (command -v chromium || command -v chromium-browser || command -v google-chrome) >/dev/null

.PHONY: demo docs test

demo: .venv/installed
	$(BIN)/coachable demo --overwrite

docs: .venv/installed-dev
	$(BIN)/mkdocs build

test: .venv/installed-dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 2 --dist worksteal
	@$(HAS_BROWSER) || echo "The browser tests were skipped. Put Chromium on PATH: on Debian, apt-get install chromium"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[review]"
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@
