"""mmengine ignores the `_no_weight_decay` mark on parameters."""

from mmaction.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MarkedDecayConstructor(DefaultOptimWrapperConstructor):
    """Moves each marked parameter to a group without weight decay."""

    def __call__(self, model: nn.Module) -> OptimWrapper:
        wrapper = super().__call__(model)
        for group in list(wrapper.optimizer.param_groups):
            marked = {p: getattr(p, "_no_weight_decay", False) for p in group["params"]}
            if all(marked.values()):
                group["weight_decay"] = 0.0
            elif any(marked.values()):
                group["params"] = [p for p in marked if not marked[p]]
                exempt = {"params": [p for p in marked if marked[p]], "weight_decay": 0.0}
                wrapper.optimizer.add_param_group(group | exempt)
        return wrapper
