#!/usr/bin/env bash
# Set NODES, GPUS_PER_NODE, CPUS_PER_GPU, PORT and SRUN_ARGS as needed.
set -euo pipefail
if (($# < 3)); then
    echo "Usage: $0 PARTITION JOB_NAME CONFIG [train.py options]" >&2
    exit 2
fi
gpus=${GPUS_PER_NODE:-2}
export NNODES=${NODES:-1}

# One task a node, which starts that node's processes.
# shellcheck disable=SC2016,SC2086
exec srun --partition "$1" --job-name "$2" --nodes "$NNODES" --ntasks-per-node 1 \
    --gres "gpu:$gpus" --cpus-per-task $((gpus * ${CPUS_PER_GPU:-8})) --kill-on-bad-exit=1 \
    ${SRUN_ARGS:-} bash -c '
        MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1) \
        PORT=${PORT:-$((10000 + SLURM_JOB_ID % 20000))} NODE_RANK=$SLURM_NODEID exec "$@"' \
    node "$(cd "$(dirname "$0")" && pwd)/dist_train.sh" "$3" "$gpus" "${@:4}"
