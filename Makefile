PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: help serve test test-peers lint lock

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

serve: $(READY) ## Serve the bundled example on 127.0.0.1:8000
	$(BIN)/branchwise serve $(ARGS)

test: $(READY) ## Run the tests
	$(BIN)/python -m compileall -q policies audits service
	$(BIN)/pytest -n 4 --dist loadfile $(ARGS)

test-peers: $(READY) .venv-peers/.ready ## Test against laya-serve and llm2jev (installs torch)
	$(BIN)/pytest -m peers $(ARGS)

lint: $(READY) ## Run ruff, mypy and the import-direction check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(BIN)/uv ## Pin the dependencies of pyproject.toml
	$(BIN)/uv pip compile -q --universal --no-header --no-annotate --python-version 3.11 \
		pyproject.toml -o requirements.txt
	$(BIN)/uv pip compile -q --universal --no-header --no-annotate --python-version 3.11 \
		pyproject.toml --group dev -c requirements.txt -o requirements-dev.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q uv==0.14.0

$(READY): pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -r requirements-dev.txt -e .
	touch $@

.venv-peers/.ready: tests/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -r $<
	touch $@
