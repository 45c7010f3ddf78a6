"""SurgFUTR's teacher, which sees the current clip and the future one."""

from mmaction.registry import MODELS
from torch import Tensor

from mmsurg.models.surgfutr.recognizer import Scalars, StateChangeRecognizer
from mmsurg.models.surgfutr.sinkhorn import SinkhornStateNeck, State
from mmsurg.models.tokens import as_feature_map


@MODELS.register_module()
class SurgFUTRTeacher(StateChangeRecognizer):
    """Needs a `SinkhornStateNeck`. Its scores are a ceiling, not a forecast."""

    neck: SinkhornStateNeck
    trains_on_future = predicts_from_future = True

    def encode_pairs(self, clips: Tensor) -> tuple[Tensor, State]:
        """The head's feature map, and the state of 2B clips: each current one, then its future."""
        state = self.neck.encode(self.backbone(clips.flatten(0, 1)))
        return as_feature_map(state.centroids.unflatten(0, clips.shape[:2])), state

    def extract(self, clips: Tensor) -> tuple[Tensor, Scalars]:
        features, state = self.encode_pairs(clips)
        return features, state.statistics()
