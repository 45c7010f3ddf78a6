"""mmaction2's VindLU models import names that `transformers` has removed.

That breaks `import mmaction.models` whenever a current `transformers` is installed.
"""

from importlib.util import find_spec
from pathlib import Path

REMOVED_NAME = b"apply_chunking_to_forward"


def apply() -> None:
    spec = find_spec("transformers")
    if spec is None or spec.origin is None:
        return
    # Reading the source saves the seconds that importing transformers would take.
    module = Path(spec.origin).with_name("modeling_utils.py")
    if not module.is_file() or REMOVED_NAME not in module.read_bytes():
        from mmaction.utils import dependency

        # mmaction2's own switch: it registers placeholders for those models.
        dependency.WITH_MULTIMODAL = False
