"""Training a config together with the stages that it needs, and testing it."""

from mmsurg.stages.launcher import SurgRunner
