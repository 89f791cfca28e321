#!/usr/bin/env bash
# curl is the client in the proxy's tests, and lsof finds a job's ports on macOS.
set -euo pipefail
if ! command -v curl >/dev/null || ! command -v lsof >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends curl lsof >/dev/null
fi
