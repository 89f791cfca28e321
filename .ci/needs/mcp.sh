#!/usr/bin/env bash
# The MCP project's own servers, which tests/features/mcp runs.
set -euo pipefail
version=2026.8.31
prefix="$(dirname "$0")/../../.tools/mcp"

[ "$(cat "$prefix/version" 2>/dev/null)" = "$version" ] && command -v node >/dev/null && exit
if ! command -v npm >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends nodejs npm >/dev/null
fi
mkdir -p "$prefix"
npm install --prefix "$prefix" --silent --no-audit --no-fund --ignore-scripts --no-package-lock \
    "@modelcontextprotocol/server-filesystem@$version" "@modelcontextprotocol/server-everything@$version"
echo "$version" >"$prefix/version"
