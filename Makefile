PYTHON ?= python3
PORT ?= 8000
BIN = .venv/bin
LOWEST ?= .venv/lowest
SERVERS ?= .servers

.PHONY: up test test-rocketmq check check-clients lowest faults newer-servers trials bench requirements

up: .venv/.run
	@exec $(BIN)/xtimer up --port $(PORT)

test: .venv/.dev
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder --durations 15 $(ARGS)
	XTIMER_TEST_SQLITE=1 $(BIN)/pytest -q -n 2 --dist loadfile tests/store tests/api

# What `make test` does with Kafka, with RocketMQ instead.
test-rocketmq: .venv/.dev
	$(BIN)/uv pip install -q -p $(BIN)/python -r requirements-dev.txt -e '.[rocketmq]'
	XTIMER_TEST_ROCKETMQ=1 $(BIN)/pytest -q tests/targets/test_topics.py $(ARGS)

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy client/xtimer_client examples/shop
	$(BIN)/lint-imports
	XTIMER_TEST_SQLITE=1 $(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .

# The Java and TypeScript clients. Needs Maven and npm.
check-clients:
	mvn -B -q -f client-java -Dmaven.compiler.failOnWarning compile checkstyle:check
	cd client-typescript && npm ci --silent --no-audit && npm run --silent check

# The oldest versions that pyproject.toml allows, under a real start and the quick tests that lean on libraries.
lowest: .venv/.dev
	$(BIN)/uv venv -q --clear -p $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q -p $(LOWEST) --resolution lowest-direct -e '.[mysql]' 'aiohttp>=3.12' \
		$$(grep -E '^(hypothesis|pytest.*)==' requirements-dev.txt)
	$(LOWEST)/bin/pytest -q tests/release/test_starting.py tests/monitoring/test_bots.py tests/timing/test_cron.py

faults: .venv/.dev
	$(BIN)/python -m faults $(or $(ARGS),table)

newer-servers: .venv/.dev
	rig/newer-servers.sh "$(SERVERS)"

trials: .venv/.dev
	rig/trials.sh "$(SERVERS)" $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# The passwords for docker-compose.yml.
.env:
	@umask 077; for name in SECRET_KEY MYSQL_PASSWORD REDIS_PASSWORD FLOWER_PASSWORD; do \
		echo "XTIMER_$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(32))')"; done > $@

# Pins what pyproject.toml declares. Needs uv.
requirements:
	echo '-e .' | uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate - -o requirements.txt
	echo '-e .[dev]' | uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate - -o requirements-dev.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "xtimer needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.run: requirements.txt pyproject.toml | $(BIN)/python
	@echo "Installing into .venv…"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -r requirements.txt
	@touch $@

.venv/.dev: requirements-dev.txt pyproject.toml | $(BIN)/python
	@echo "Installing into .venv…"
	@$(BIN)/python -m pip install -q --disable-pip-version-check -r requirements.txt -r requirements-dev.txt
	@if $(BIN)/python -m pip install -q --disable-pip-version-check mysqlclient 2>/dev/null; then touch $@; else \
		echo "mysqlclient did not build (Debian: libmariadb-dev pkg-config), so the tests that need MySQL are skipped."; fi
