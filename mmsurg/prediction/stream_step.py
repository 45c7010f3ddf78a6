"""One second of a causal sequence model, for streams and for ONNX."""

from torch import Tensor, nn

from mmsurg.models import HMMDecoder, TemporalHead
from mmsurg.models.interfaces import named_outputs


class StreamStep(nn.Module):
    """The state is the decoder's, if there is one, and then the head's.

    Args:
        head: One that has `step`.
        decoder: Applied to the head's probabilities.

    Shape:
        Input: `features` (1, channels), `second` (1) and the state. Output: the answers by name,
        each (1, ...), and the next state.
    """

    def __init__(self, head: TemporalHead, decoder: HMMDecoder | None) -> None:
        super().__init__()
        self.head, self.decoder = head, decoder
        self._decoder_tensors = len(decoder.initial_state()) if decoder else 0

    def initial_state(self) -> list[Tensor]:
        return [*(self.decoder.initial_state() if self.decoder else ()), *self.head.initial_state()]

    def forward(
        self, features: Tensor, second: Tensor, state: list[Tensor]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        decoding, memory = state[: self._decoder_tensors], state[self._decoder_tensors :]
        outputs, memory = self.head.step(features[None], second[None], memory)
        answers = {name: v[0] for name, v in self.head.predict(named_outputs(outputs)).items()}
        if self.decoder:
            answers["probabilities"], decoding = self.decoder.step(
                answers["probabilities"], decoding
            )
        return answers, [*decoding, *memory]
