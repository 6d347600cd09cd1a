#!/bin/sh
# Installs the real agents and runs their tests. Arguments go to pytest, as in: sh tests/agents/run.sh -k codex
set -eu
cd "$(dirname "$0")/../.."

# Several agents call home at start, so they get a network that has only loopback.
[ "$(id -u)" -eq 0 ] && isolate="unshare -n" || isolate="unshare -rn"
PATH=$PATH:/usr/sbin:/sbin
if ! $isolate ip link set lo up; then
    echo "These tests need Linux, unshare, ip (iproute2), and root or unprivileged user namespaces." >&2
    exit 1
fi

if ! command -v tmux >/dev/null; then
    echo "These tests need tmux." >&2
    exit 1
fi

sh tests/agents/install.sh
PATH=$PWD/.agents/node/bin:$PATH
exec $isolate sh -c 'ip link set lo up && exec "$@"' sh \
    .venv/bin/python -m pytest -o addopts=--import-mode=importlib --timeout=3600 tests/agents "$@"
