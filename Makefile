PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo up down test test-long test-fast assembled lint format typecheck setup local-postgres bench wheel-check requirements reference

demo: setup
	$(BIN)/python flows/ingest.py
	$(BIN)/tablehaul sql 'select * from sample_orders order by order_id limit 5'
	@echo 'To have the tablehaul command in this shell: source $(BIN)/activate'

# The service in containers. `tablehaul up` is the same without Docker.
up:
	@sh scripts/prepare-compose.sh
	docker compose up --build --detach --wait
	@echo "Prefect UI:  http://$$(docker compose port prefect 4200)"
	@echo "Login:       tablehaul:$$(sed -n 's/^UI_PASSWORD=//p' .env)"
	@echo "Database:    postgresql://tablehaul:$$(sed -n 's/^DATA_PASSWORD=//p' .env)@$$(docker compose port postgres 5432)/tablehaul"
	@echo "Datasets:    data/datasets.yaml"

down:
	docker compose down

# Tests often wait for a server, so it takes three processes to keep two cores busy.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile

test: local-postgres
	$(PYTEST) -m "not long"

test-long: local-postgres
	@sh scripts/ensure-pgbouncer.sh
	$(PYTEST) -m long

test-fast: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow and not long"

setup: $(INSTALLED)
	@sh scripts/ensure-postgres.sh

# Tests and benchmarks never use the server in TABLEHAUL_DATABASE_URL.
local-postgres: $(INSTALLED)
	@TABLEHAUL_DATABASE_URL= sh scripts/ensure-postgres.sh

$(INSTALLED): pyproject.toml requirements.txt requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tablehaul needs Python 3.11 or later; name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -r requirements-dev.txt
	$(BIN)/python -m compileall -q src deployments flows tasks
	touch $@

# mypy and import-linter do not follow the mapping of top-level folders into the package, so they
# check a copy that is laid out as the wheel is.
assembled:
	rm -rf build/assembled && mkdir -p build/assembled
	cp -R src/tablehaul build/assembled/ && cp -R deployments flows tasks build/assembled/tablehaul/
	cp benchmarks/*.py scripts/*.py build/assembled/

lint: $(INSTALLED) assembled
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/assembled && ../../$(BIN)/lint-imports --no-logo --no-cache ../../pyproject.toml

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

typecheck: $(INSTALLED) assembled
	cd build/assembled && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache .

build/peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv build/peers
	build/peers/bin/pip install --quiet -r benchmarks/peers.txt
	touch $@

bench: local-postgres build/peers/installed
	$(BIN)/python scripts/with_servers.py python benchmarks/compare.py build/peers/bin/python $(ARGS)

wheel-check: local-postgres
	sh scripts/check-wheel.sh

# Needs uv. Existing pins are kept; delete a line to raise it.
requirements:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --group dev -c requirements.txt -o requirements-dev.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate benchmarks/peers.in -o benchmarks/peers.txt
	echo '-e .' >> requirements.txt

reference: $(INSTALLED)
	$(BIN)/python scripts/reference.py > docs/reference.md
