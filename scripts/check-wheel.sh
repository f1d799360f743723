#!/bin/sh
# Build the wheel, install it in a new environment outside the checkout, and ingest the sample.
set -eu

scratch=$(mktemp -d)
unset TABLEHAUL_DATABASE_URL PREFECT_API_URL PREFECT_PROFILE
export TABLEHAUL_HOME="$scratch/home" PREFECT_HOME="$scratch/prefect"
# The server's programs may be conda-forge's, inside the checkout's environment.
export PATH="$PATH:$PWD/.venv/postgresql/bin"
tablehaul="$scratch/venv/bin/tablehaul"
trap 'if [ -x "$tablehaul" ]; then "$tablehaul" down; fi; rm -rf "$scratch"' EXIT

.venv/bin/python -m build --outdir "$scratch/dist" >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
grep -v '^-e' requirements.txt >"$scratch/pins.txt"
.venv/bin/python -m venv "$scratch/venv"
cd "$scratch"
venv/bin/pip install --quiet --constraint pins.txt dist/*.whl
"$tablehaul" ingest --log-level warning
"$tablehaul" sql 'select count(*) from sample_orders' | grep -x 200
test -s "$TABLEHAUL_HOME/parquet/tablehaul/public/sample_orders.parquet"
