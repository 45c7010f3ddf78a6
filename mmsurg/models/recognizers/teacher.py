"""SurgFUTR's teacher, which sees the current clip and the future one."""

from mmaction.registry import MODELS
from torch import Tensor

from mmsurg.models.recognizers.state_change import Extracted, StateChangeRecognizer
from mmsurg.models.tokens import as_feature_map


@MODELS.register_module()
class SurgFUTRTeacher(StateChangeRecognizer):
    """Needs a `SinkhornStateNeck`. Its scores are a ceiling, not a forecast."""

    trains_on_future = True
    predicts_from_future = True

    def extract(self, clips: Tensor) -> Extracted:
        """`working` is the state of 2B clips, each current one followed by its future."""
        state = self.neck.encode(self.backbone(clips.flatten(0, 1)))
        features = as_feature_map(state.centroids.unflatten(0, clips.shape[:2]))
        return Extracted(features, state.statistics(), state)
