"""Where, and in what precision, networks are trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}  # half as fast again on a CPU


@dataclass(frozen=True)
class Hardware:
    """A PyTorch device type, and whether it has instructions for bfloat16."""

    device: str
    bfloat16: bool

    def __str__(self) -> str:
        return (
            f"the {'CPU' if self.device == 'cpu' else 'GPU'} in {'bfloat16' if self.bfloat16 else 'float32'}"
        )


def best_hardware() -> Hardware:
    """Choose a GPU if PyTorch sees one, and bfloat16 only where it is native: emulated, it is slower."""
    if torch.cuda.is_available():
        return Hardware("cuda", torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return Hardware("cpu", any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")))


@contextmanager
def accelerated(net: nn.Module) -> Iterator[None]:
    """Run `net` on the best hardware, while its callers go on giving and getting float32 on the CPU.

    Its weights stay float32, and are back on the CPU afterwards.
    """
    hardware, forward = best_hardware(), net.forward

    def on_hardware(*inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        with torch.autocast(hardware.device, torch.bfloat16, enabled=hardware.bfloat16):
            outputs = forward(*(tensor.to(hardware.device) for tensor in inputs))
        if isinstance(outputs, Tensor):
            return outputs.float().cpu()
        return tuple(output.float().cpu() for output in outputs)

    net.to(hardware.device)
    for weights in net.parameters():
        weights.data = weights.data.to(memory_format=CHANNELS_LAST.get(weights.ndim, torch.preserve_format))
    net.forward = on_hardware
    try:
        yield
    finally:
        del net.forward
        net.cpu()
