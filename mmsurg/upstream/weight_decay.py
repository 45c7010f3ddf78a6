"""mmengine ignores the `_no_weight_decay` mark on parameters."""

from logging import LogRecord

from mmaction.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmengine import MMLogger
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper
from torch import nn


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class MarkedDecayConstructor(DefaultOptimWrapperConstructor):
    """Moves each marked parameter to a group without weight decay."""

    def __call__(self, model: nn.Module) -> OptimWrapper:
        # With a `paramwise_cfg`, mmengine warns of each frozen tensor, and a ViT has hundreds.
        logger = MMLogger.get_current_instance()
        logger.addFilter(_is_not_about_freezing)
        try:
            wrapper = super().__call__(model)
        finally:
            logger.removeFilter(_is_not_about_freezing)
        for group in list(wrapper.optimizer.param_groups):
            marked = {p: getattr(p, "_no_weight_decay", False) for p in group["params"]}
            if all(marked.values()):
                group["weight_decay"] = 0.0
            elif any(marked.values()):
                group["params"] = [p for p in marked if not marked[p]]
                exempt = {"params": [p for p in marked if marked[p]], "weight_decay": 0.0}
                wrapper.optimizer.add_param_group(group | exempt)
        return wrapper


def _is_not_about_freezing(record: LogRecord) -> bool:
    return "is skipped since its requires_grad" not in record.getMessage()
