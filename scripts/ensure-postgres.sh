#!/bin/sh
# Install PostgreSQL for the private server, unless it is there or another server is named.
set -eu

is_installed() {
    .venv/bin/python -c 'from tablehaul.servers.programs import server_folder; server_folder()' 2>/dev/null
}
has() { command -v "$1" >/dev/null 2>&1; }

if [ -n "${TABLEHAUL_DATABASE_URL:-}" ] || is_installed; then
    exit 0
fi

sudo=sudo
conda=
if [ "$(id -u)" = 0 ]; then
    sudo=
else
    # conda-forge needs no root. Root cannot use it here: the server runs as another user then,
    # who may not be able to reach this folder.
    for tool in conda mamba micromamba; do
        if has $tool; then conda=$tool; fi
    done
fi

echo "PostgreSQL's programs were not found, so they are being installed." >&2
set -x
if [ -n "$conda" ] &&
    $conda create --yes --prefix "$PWD/.venv/postgresql" --override-channels -c conda-forge postgresql; then
    :
elif has apt-get; then
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq postgresql
elif has dnf; then
    $sudo dnf install -y postgresql-server
elif has pacman; then
    $sudo pacman -S --noconfirm --needed postgresql
elif has brew; then
    brew install postgresql@17
fi
set +x

if ! is_installed; then
    echo "Install PostgreSQL yourself, or name a server in TABLEHAUL_DATABASE_URL." >&2
    exit 1
fi
