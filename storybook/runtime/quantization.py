"""Replaces the layers of a torch model with quantized ones."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn


def quantize_layers(
    model: nn.Module,
    quantize_layer: Callable[[nn.Module], nn.Module | None],
    excluded_names: Sequence[str] = (),
) -> None:
    """Replace each submodule of `model` for which `quantize_layer` returns a module.

    Submodules whose qualified name contains one of `excluded_names` are skipped.
    """
    # Holds names and not modules, so that each layer is freed as soon as it is replaced.
    for name in [name for name, _ in model.named_modules()]:
        is_excluded = any(excluded_name in name for excluded_name in excluded_names)
        if not is_excluded and (layer := quantize_layer(model.get_submodule(name))) is not None:
            model.set_submodule(name, layer)


class QuantizedLinear(nn.Module):
    """An `nn.Linear` whose frozen, quantized weight is applied by `matmul`."""

    def __init__(self, matmul: Callable[[Tensor], Tensor], bias: Tensor | None) -> None:
        super().__init__()
        self._matmul, self.bias = matmul, bias

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self._matmul(inputs)
        return outputs if self.bias is None else outputs + self.bias
