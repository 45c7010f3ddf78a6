#!/usr/bin/env bash
set -euo pipefail
if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]] || (($# < 3)); then
    echo "Usage: $0 PROCESSES {extract,crossval} CONFIG [the command's options]" >&2
    exit 2
fi
exec "$(dirname "$0")/launch.sh" run.py "$@"
