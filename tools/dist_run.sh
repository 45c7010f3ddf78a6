#!/usr/bin/env bash
set -euo pipefail
if [[ ! ${1:-} =~ ^[1-9][0-9]*$ ]] || (($# < 2)); then
    echo "Usage: $0 PROCESSES {extract,crossval,sfpbench} [the command's options]" >&2
    exit 2
fi
exec "$(dirname "$0")/launch.sh" run.py "$@"
