#!/bin/sh
# Make what docker-compose.yml needs: passwords in .env, and the folder data/. Neither is overwritten.
set -eu

add() {
    grep -q "^$1=." .env && return
    [ -z "$(tail -c 1 .env)" ] || echo >>.env
    echo "$1=$2" >>.env
}

(umask 077 && touch .env)
chmod 600 .env
for name in ADMIN_PASSWORD DATA_PASSWORD ORCHESTRATION_PASSWORD UI_PASSWORD; do
    password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    [ ${#password} -eq 32 ]
    add "$name" "$password"
done
add UI_PORT 4200
add DATABASE_PORT 15432

# The worker writes to data/ as you, but never as root.
user=$(id -u) group=$(id -g)
[ "$user" -ne 0 ] || user=${SUDO_UID:-0} group=${SUDO_GID:-0}
[ "$user" -ne 0 ] || user=1000 group=1000
add WORKER_UID "$user"
add WORKER_GID "$group"

mkdir -p data
[ -e data/datasets.yaml ] || cp deployments/datasets.yaml data/
[ "$(id -u)" -ne 0 ] || chown -h "$user:$group" .env data data/datasets.yaml
