#!/usr/bin/env bash
# Node runs the JavaScript harness.
set -euo pipefail
command -v node >/dev/null || { apt-get update -qq && apt-get install -y -qq nodejs; } >/dev/null
