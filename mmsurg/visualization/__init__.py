"""Figures, and the hook that paints clusters."""

from mmsurg.visualization.clusters import ClusterHook
