#!/usr/bin/env bash
# make, lsof, and a git that has reftables, for the tests of undo.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.tools/git"

if ! command -v make >/dev/null || ! command -v lsof >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq make lsof >/dev/null
fi
if [[ "$(git init -h 2>&1)" != *ref-format* && ! -x "$prefix/bin/git" ]]; then
    micromamba create -y -q -p "$prefix" -c conda-forge 'git>=2.45' >/dev/null
fi
