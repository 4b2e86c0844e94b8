#!/bin/sh
# Makes sure that a Redis server is on PATH or in .venv/bin, where the dispatcher also looks.
set -eu
cd "$(dirname "$0")/.."

if command -v redis-server >/dev/null || command -v valkey-server >/dev/null ||
    [ -x .venv/bin/redis-server ]; then
    exit 0
fi

for conda in micromamba conda; do
    if command -v "$conda" >/dev/null; then
        echo "Installing conda-forge's redis-server into .venv/redis, with $conda"
        "$conda" create --yes --quiet --prefix "$PWD/.venv/redis" \
            --override-channels --channel conda-forge redis-server
        ln -sf ../redis/bin/redis-server .venv/bin/redis-server
        exit 0
    fi
done

if command -v apt-get >/dev/null; then
    echo "Installing Debian's redis-server, with apt-get"
    exec sh scripts/apt-install.sh redis-server
fi

echo "Install redis-server or valkey-server with this system's package manager, and try again." >&2
exit 1
