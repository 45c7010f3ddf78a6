"""Registered models, their parts, and the interfaces for parts of your own."""

from mmsurg.models.backbones.clip_state import ClipStateEncoder
from mmsurg.models.backbones.image_vit import SalientImageViT
from mmsurg.models.backbones.salient_vit import SalientVideoViT
from mmsurg.models.backbones.timm_encoder import TimmClipBackbone, TimmImageEncoder
from mmsurg.models.decoding.decoder import HMMDecoder
from mmsurg.models.ensemble import EnsembleHead
from mmsurg.models.forecaster import ForecastHead
from mmsurg.models.hid_ssm.block import SSMBlock
from mmsurg.models.hid_ssm.head import HIDSSMHead
from mmsurg.models.interfaces import ClipHead, FrameEncoder, Preprocessing, TemporalHead
from mmsurg.models.phase_recognizer import PhaseRecognizer, SequencePreprocessor
from mmsurg.models.probe import LinearProbeHead
from mmsurg.models.sfpbench.clip_forecaster import ClipForecaster
from mmsurg.models.sfpbench.heads import AnticipationHead, RSDHead, TransitionHead
from mmsurg.models.strided import StridedHead
from mmsurg.models.surgfutr.actdyn import ActDynNeck
from mmsurg.models.surgfutr.decoder import StateChangeHead
from mmsurg.models.surgfutr.feature_predictor import GRUFeaturePredictor
from mmsurg.models.surgfutr.lite import SurgFUTRLite
from mmsurg.models.surgfutr.readouts import PooledSteps, StateGraph
from mmsurg.models.surgfutr.recognizer import StateChangeRecognizer
from mmsurg.models.surgfutr.sinkhorn import SinkhornStateNeck
from mmsurg.models.surgfutr.student import SurgFUTRStudent
from mmsurg.models.surgfutr.teacher import SurgFUTRTeacher
from mmsurg.models.surgfutr.transition_emd import TransitionEMDLoss
from mmsurg.models.tecno import TeCNOHead
from mmsurg.models.tokens import Tokens
