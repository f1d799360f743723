#!/bin/sh
# Build the wheel, install it in a new environment outside the checkout, ingest the sample, and
# run the sync deployment on the service.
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
"$scratch/venv/bin/pip" install --quiet --constraint "$scratch/pins.txt" "$scratch"/dist/*.whl
# Python and `prefect deploy` look in the current folder first, so none here may shadow the package.
"$scratch/venv/bin/python" -c 'import tablehaul.flows.ingest'
cd "$scratch"
"$tablehaul" ingest --log-level warning
"$tablehaul" sql 'select count(*) from sample_orders' | grep -x 200
test -s "$TABLEHAUL_HOME/parquet/tablehaul/public/sample_orders.parquet"

ports=$(venv/bin/python -c 'import socket
a, b = (socket.create_server(("127.0.0.1", 0)) for _ in range(2))
print("--port", a.getsockname()[1], "--database-port", b.getsockname()[1])')
"$tablehaul" up $ports >up.txt
"$tablehaul" sql 'drop table sample_orders'
NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 DO_NOT_TRACK=1 \
    PREFECT_API_URL="$(sed -n 's/^Prefect UI: *//p' up.txt)/api" \
    PREFECT_API_AUTH_STRING="$(sed -n 's/^Login: *//p' up.txt)" \
    venv/bin/prefect deployment run sync/sync --watch --watch-timeout 300 >run.log 2>&1 || { cat run.log; exit 1; }
"$tablehaul" sql 'select count(*) from sample_orders' | grep -x 200
