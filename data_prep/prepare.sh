#!/usr/bin/env bash
# Checks a dataset and then fills the frame cache for its first config.
set -euo pipefail
if (($# < 1)); then
    echo "Usage: $0 DATASET [ROOT [KEY=VALUE...]]" >&2
    exit 2
fi
root=${2:-${MMSURG_DATA:-data}/$1}
mmsurg check "$1" "$root"
config=$(dirname "$0")/../configs/surgfutr/ts_$1.py
[[ -f $config ]] || config=$(dirname "$0")/../configs/hid_ssm/causal_$1.py
[[ -f $config ]] || config=$(dirname "$0")/../configs/forecast/$1.py
[[ -f $config ]] || config=$(dirname "$0")/../configs/sfpbench/event_$1.py
mmsurg prepare "$config" --no-weights --cfg-options "data.root=$root" "${@:3}"
