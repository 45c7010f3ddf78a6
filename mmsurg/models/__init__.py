"""Registered models and their parts."""

from mmsurg.models.backbones.clip_state import ClipStateEncoder
from mmsurg.models.backbones.salient_vit import SalientVideoViT
from mmsurg.models.backbones.timm_encoder import TimmClipBackbone, TimmImageEncoder
from mmsurg.models.heads.feature_predictor import GRUFeaturePredictor
from mmsurg.models.heads.forecast import AnticipationHead, RSDHead, TransitionHead
from mmsurg.models.heads.forecaster import ForecastHead
from mmsurg.models.heads.hid_ssm import HIDSSMHead
from mmsurg.models.heads.readouts import PooledSteps, StateGraph
from mmsurg.models.heads.state_change import StateChangeHead
from mmsurg.models.heads.tecno import TeCNOHead
from mmsurg.models.losses.transition_emd import TransitionEMDLoss
from mmsurg.models.necks.actdyn import ActDynNeck
from mmsurg.models.necks.sinkhorn import SinkhornStateNeck
from mmsurg.models.recognizers.clip_forecaster import ClipForecaster
from mmsurg.models.recognizers.lite import SurgFUTRLite
from mmsurg.models.recognizers.phase import PhaseRecognizer, SequencePreprocessor
from mmsurg.models.recognizers.state_change import StateChangeRecognizer
from mmsurg.models.recognizers.student import SurgFUTRStudent
from mmsurg.models.recognizers.teacher import SurgFUTRTeacher
from mmsurg.models.ssm_block import SSMBlock
from mmsurg.models.tokens import Tokens

__all__ = [
    "ActDynNeck",
    "AnticipationHead",
    "ClipForecaster",
    "ClipStateEncoder",
    "ForecastHead",
    "GRUFeaturePredictor",
    "HIDSSMHead",
    "PhaseRecognizer",
    "PooledSteps",
    "RSDHead",
    "SSMBlock",
    "SalientVideoViT",
    "SequencePreprocessor",
    "SinkhornStateNeck",
    "StateChangeHead",
    "StateChangeRecognizer",
    "StateGraph",
    "SurgFUTRLite",
    "SurgFUTRStudent",
    "SurgFUTRTeacher",
    "TeCNOHead",
    "TimmClipBackbone",
    "TimmImageEncoder",
    "Tokens",
    "TransitionEMDLoss",
    "TransitionHead",
]
