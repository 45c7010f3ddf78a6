#!/usr/bin/env bash
# Checks a dataset and then fills the frame cache for SurgFUTR.
set -euo pipefail
if (($# < 1)); then
    echo "Usage: $0 DATASET [ROOT [KEY=VALUE...]]" >&2
    exit 2
fi
root=${2:-${MMSURG_DATA:-data}/$1}
mmsurg check "$1" "$root"
mmsurg prepare "$(dirname "$0")/../configs/surgfutr/ts_$1.py" --cfg-options "data.root=$root" "${@:3}"
