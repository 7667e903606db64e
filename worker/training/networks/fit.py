"""The training loop that every network shares: resumable, seeded, with a progress bar."""

import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from rich.progress import Progress
from torch import Tensor, nn

from worker.cad.networks import Network
from worker.training.networks.hardware import accelerated

SEED = 20270102
CHECKPOINT_SECONDS = 60


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al. 2024), scaled to take Adam's rate.

    PyTorch's own takes no convolution kernels and computes in bfloat16, which most CPUs emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        """Update each kernel from its gradient."""
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 0.1)
                x = kernel.grad.lerp(momentum, 0.9).reshape(len(kernel), -1)
                x = x / (x.norm() + 1e-12)
                for _ in range(5):  # Newton-Schulz
                    gram = x @ x.T
                    x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.add_(x.reshape(kernel.shape), alpha=-group["lr"] * 0.2 * max(x.shape) ** 0.5)


def fit(
    net: nn.Module,
    loss_at: Callable[[int, Generator], Tensor],
    steps: int,
    checkpoint: Path,
    rate: float = 4e-3,
    seed: int = SEED,
) -> None:
    """Minimise `loss_at(step, rng)`, carrying on from `checkpoint` if it exists.

    `loss_at` must reach the net by calling it. It gives and gets float32 tensors on the CPU, wherever and in
    whatever precision the net runs.
    """
    with accelerated(net):
        _optimise(net, loss_at, steps, checkpoint, rate, seed)


def _optimise(
    net: nn.Module,
    loss_at: Callable[[int, Generator], Tensor],
    steps: int,
    checkpoint: Path,
    rate: float,
    seed: int,
) -> None:
    kernels = [p for p in net.parameters() if p.ndim >= 4 and min(p.shape[:2]) >= 8]
    others = [p for p in net.parameters() if all(p is not kernel for kernel in kernels)]
    optimizers = [Muon(kernels, rate, 0.1), torch.optim.AdamW(others, rate, weight_decay=0.01)]
    start = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        start = saved["step"]
        for part, state in zip([net, *optimizers], saved["states"], strict=True):
            part.load_state_dict(state)

    saved_at, recent = time.monotonic(), []
    with Progress() as progress:
        bar = progress.add_task(checkpoint.stem, total=steps, completed=start)
        for step in range(start, steps):
            loss = loss_at(step, np.random.default_rng([seed, step]))
            net.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(others, 2.0)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1, (1 - step / steps) / 0.7)
                optimizer.step()
            recent.append(loss.item())
            progress.advance(bar)
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS or step == steps - 1:
                states = [part.state_dict() for part in [net, *optimizers]]
                torch.save({"step": step + 1, "states": states}, checkpoint.with_suffix(".partial"))
                checkpoint.with_suffix(".partial").replace(checkpoint)
                progress.console.print(
                    f"{checkpoint.stem}: step {step + 1} of {steps}, loss {np.mean(recent):.4f}"
                )
                saved_at, recent = time.monotonic(), []


def as_network(net: nn.Module) -> Network:
    """Wrap a net in training in the interface that the product's code calls."""

    def run(batch: np.ndarray) -> list[np.ndarray]:
        net.eval()
        with torch.no_grad():
            outputs = net(torch.from_numpy(batch))
        net.train()
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run


def export(
    net: nn.Module, size: int | tuple[int, ...], path: Path, *, channels: int = 1, any_size: bool = False
) -> None:
    """Write a net as ONNX, for any batch of cubes of `size` or, with `any_size`, one volume of any shape.

    A tuple is the whole shape of an input, whose first axis, the batch, may then have any length.
    """
    shape = size if isinstance(size, tuple) else (1 if any_size else 2, channels, size, size, size)
    free = {2: "z", 3: "y", 4: "x"} if any_size else {0: "batch"}
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter, unlike its successor, writes none of this machine's paths into the file.
        torch.onnx.export(
            net.eval(),
            (torch.zeros(shape),),
            path.with_suffix(".partial"),
            input_names=["hu"],
            dynamic_axes={"hu": free},
            opset_version=18,
            dynamo=False,
        )
    path.with_suffix(".partial").replace(path)
