"""Tensors in, tensors out."""

from mmsurg.ops.clustering import cluster_tokens, region_masks, sinkhorn
from mmsurg.ops.graph import centroid_adjacency
from mmsurg.ops.precision import in_float32
from mmsurg.ops.transition import transition_matrix

__all__ = [
    "centroid_adjacency",
    "cluster_tokens",
    "in_float32",
    "region_masks",
    "sinkhorn",
    "transition_matrix",
]
