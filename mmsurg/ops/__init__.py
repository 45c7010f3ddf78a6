"""Tensors in, tensors out."""

from mmsurg.ops.attention import self_attention
from mmsurg.ops.clustering import (
    cluster_tokens,
    cluster_tokens_as_published,
    region_masks,
    sinkhorn,
)
from mmsurg.ops.graph import centred_cosines, centroid_adjacency, nearest_adjacency
from mmsurg.ops.precision import in_float32
from mmsurg.ops.scan import scan_matrix, scan_step, ssm_scan
from mmsurg.ops.short_conv import short_conv
from mmsurg.ops.transition import transition_matrix
