#!/bin/sh
# Installs the agents of package.json in .agents/, unless they are there. Run it from the project's root.
set -eu

NODE_MAJOR=24
wanted=tests/agents/package.json

node_is_recent() {
    [ "$(node -p 'parseInt(process.versions.node)' 2>/dev/null || echo 0)" -ge "$NODE_MAJOR" ]
}

PATH=$PWD/.agents/node/bin:$PATH
if ! node_is_recent; then
    if ! command -v micromamba >/dev/null; then
        echo "The agents need Node $NODE_MAJOR or later. Put it on PATH, or micromamba, which can fetch it." >&2
        exit 1
    fi
    echo "Installing Node from conda-forge in .agents/node"
    micromamba create --yes --quiet --prefix "$PWD/.agents/node" --channel conda-forge "nodejs>=$NODE_MAJOR"
    hash -r
fi

if ! cmp -s "$wanted" .agents/installed.json; then
    echo "Installing the agents from npm in .agents, which takes a few minutes"
    mkdir -p .agents
    cp "$wanted" .agents/package.json
    (cd .agents && npm install --no-package-lock --no-audit --no-fund)
    cp "$wanted" .agents/installed.json
fi
