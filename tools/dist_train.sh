#!/usr/bin/env bash
set -euo pipefail
if [[ ! ${2:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "Usage: $0 CONFIG PROCESSES [train.py options]" >&2
    exit 2
fi
exec "$(dirname "$0")/launch.sh" train.py "$2" "$1" "${@:3}"
