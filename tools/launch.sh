#!/usr/bin/env bash
# launch.sh TOOL PROCESSES [ARGUMENTS...]: starts this node's processes, on GPUs or CPUs.
# For several nodes, set NNODES, NODE_RANK, MASTER_ADDR and PORT on each.
set -euo pipefail
tools=$(cd "$(dirname "$0")" && pwd)
tool=$1 processes=$2
shift 2

# An active environment wins over the one that `make` sets up.
python=${PYTHON:-python3}
if [[ -z ${PYTHON:-} && -x $tools/../.venv/bin/python ]] &&
    ! "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("mmaction"))'; then
    python=$tools/../.venv/bin/python
fi

# torchrun would give each process one thread, however many cores there are.
threads=$(($(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) / processes))
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((threads > 1 ? threads : 1))}
export MKL_NUM_THREADS=${MKL_NUM_THREADS:-$OMP_NUM_THREADS}

if [[ ${NNODES:-1} == 1 && -z ${PORT:-} ]]; then
    # A free port, so that two runs on one machine do not collide.
    PORT=$("$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
fi
exec "$python" "$tools/torchrun.py" --nproc-per-node "$processes" \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    "$tools/$tool" "$@" --launcher pytorch
