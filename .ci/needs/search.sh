#!/usr/bin/env bash
# ripgrep, so that search is tested with it as well as without.
set -euo pipefail
command -v rg >/dev/null || { apt-get update -qq && apt-get install -y -qq ripgrep; } >/dev/null
