"""torchrun, without its own traceback on top of a failed process's message."""

from torch.distributed import run
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

if __name__ == "__main__":
    try:
        run.run(run.parse_args(None))
    except ChildFailedError as error:
        raise SystemExit(
            f"A process stopped with status {error.get_first_failure()[1].exitcode}."
        ) from None
    except SignalException as error:
        raise SystemExit(128 + error.sigval) from None
