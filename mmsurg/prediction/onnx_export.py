"""A clip model, or one step of a causal sequence model, as an ONNX file."""

import json
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmsurg.errors import UserError
from mmsurg.models import PhaseRecognizer
from mmsurg.output_folder import OutputFolder
from mmsurg.prediction.predictor import Predictor
from mmsurg.prediction.stream_step import StreamStep
from mmsurg.testing import check_unless_shipped

FORMAT_VERSION = 1


class _Step(nn.Module):
    def __init__(self, model: PhaseRecognizer) -> None:
        super().__init__()
        self.model, self.step = model, StreamStep(model.cls_head, model.decoder)

    def forward(self, shown: Tensor, second: Tensor, *state: Tensor) -> dict[str, Tensor]:
        features = shown if self.model.backbone is None else self.model.encode(shown)
        answers, following = self.step(features, second, list(state))
        return answers | {f"next_state_{index}": tensor for index, tensor in enumerate(following)}


def export_onnx(checkpoint: str | Path, file: str | Path) -> dict[str, str]:
    """Returns the metadata that the file carries. docs/prediction.md describes its inputs."""
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise UserError("Exporting needs two more packages: pip install onnx onnxscript")
    path = Path(file).expanduser()
    if path.suffix.lower() != ".onnx":
        raise UserError(f"{path}: the name must end in .onnx. Give the checkpoint first.")
    predictor = Predictor.from_checkpoint(checkpoint, device="cpu", dtype="float32")
    out = OutputFolder(
        path.parent,
        "export",
        checkpoint=predictor.digest,
        option="FILE.onnx",
        is_from_0_3=_is_from_0_3,
    )
    out.require_free([path.name])
    moments = {kind: predictor.moments(kind).tolist() for kind in ("video", "images")}
    shape = (1, len(moments["video"]), predictor.shrink.size, predictor.shrink.size, 3)
    inputs = {"frames": torch.randint(256, shape, dtype=torch.uint8)}
    if predictor.clips is None:
        predictor.require_causal("be exported as a step")
        check_unless_shipped(head := predictor.head, for_export=True)
        inputs = inputs if predictor.encoder else {"features": torch.zeros(1, head.in_channels)}
        inputs["second"] = torch.zeros(1, dtype=torch.int64)
        state = StreamStep(head, predictor.model.decoder).initial_state()
        inputs |= {f"state_{index}": tensor for index, tensor in enumerate(state)}
    module = (predictor.clips or _Step(predictor.model)).eval()

    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program: Any = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(module(*inputs.values())),
            dynamo=True,
            verbose=False,
        )
    about = {
        "mmsurg_format": FORMAT_VERSION,
        "checkpoint": predictor.digest,
        "task": predictor.task.settings,
        "classes": predictor.task.classes,
        "preprocessing": predictor.record["preprocessing"] | {"moments": moments},
        "notes": predictor.notes("video"),
    }
    metadata = {key: json.dumps(value) for key, value in about.items()}
    _forget_sources(program.model)
    program.model.metadata_props.update(metadata)
    with out.writing(path.name) as partial:
        program.save(partial, external_data=False)
    return metadata


def _is_from_0_3(file: Path, source: str) -> bool:
    """Its metadata has a format, and no checkpoint."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        keys = {entry.key for entry in onnx.load(file, load_external_data=False).metadata_props}
    except DecodeError, OSError:
        return False
    return "mmsurg_format" in keys and "checkpoint" not in keys


def _forget_sources(model: Any) -> None:
    """The exporter notes a stack trace, with this machine's paths, on every node."""
    model.graph.metadata_props.clear()
    for graph in (model.graph, *model.functions.values()):
        for node in graph.all_nodes():
            for part in (node, *node.outputs):
                part.metadata_props.clear()
            node.doc_string = None
