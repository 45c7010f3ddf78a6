"""torchrun, without its own traceback on top of a failed process's message."""

from torch.distributed import run
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

if __name__ == "__main__":
    try:
        run.run(run.parse_args(None))
    except ChildFailedError as error:
        rank, failure = error.get_first_failure()
        raise SystemExit(f"Rank {rank} stopped with status {failure.exitcode}.") from None
