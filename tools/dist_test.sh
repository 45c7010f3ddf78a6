#!/usr/bin/env bash
set -euo pipefail
if [[ ! ${3:-} =~ ^[1-9][0-9]*$ ]]; then
    echo "Usage: $0 CONFIG CHECKPOINT PROCESSES [test.py options]" >&2
    exit 2
fi
exec "$(dirname "$0")/launch.sh" test.py "$3" "$1" "$2" "${@:4}"
