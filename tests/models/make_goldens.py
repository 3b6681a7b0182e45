"""Writes goldens.safetensors: what PyTorch's optimisers, schedules and layers compute, for parity_test.cc.

PYTHONPATH=tools/bench $(tools/environment torch_mkl)/bin/python tests/models/make_goldens.py
"""

import json
import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch_workloads
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler

STEPS = 8


def pattern(salt: int, *shape: int) -> Tensor:
    """Numbers in [-1, 1] that look random. The test computes the same, so weights need not be stored."""
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(0.37 * index * index + salt).float().reshape(shape)


def trajectory(make: Callable[[list[Tensor]], Any], max_norm: float | None = None) -> Tensor:
    """Two parameters after each step. The gradients shrink, for amsgrad, and one step leaves the second out."""
    parameters = [pattern(1, 3, 7).requires_grad_(), pattern(2, 5).requires_grad_()]
    optimizer = make(parameters)
    rows = []
    for step in range(STEPS):
        optimizer.zero_grad()
        used = parameters[:1] if step == 2 else parameters
        torch.stack([(p * p * pattern(step, *p.shape)).sum() / (1 + step) ** 2 for p in used]).sum().backward()
        if max_norm is not None:
            nn.utils.clip_grad_norm_(parameters, max_norm)
        optimizer.step()
        rows.append(torch.cat([p.detach().flatten() for p in parameters]))
    return torch.stack(rows)


class Lamb:
    """PyTorch has none, so this is the formula, in float64."""

    def __init__(self, parameters: list[Tensor], lr: float, betas: tuple[float, float], weight_decay: float) -> None:
        self.lr, self.betas, self.weight_decay = lr, betas, weight_decay
        self.state = {p: (0, torch.zeros(()), torch.zeros(())) for p in parameters}

    def zero_grad(self) -> None:
        for p in self.state:
            p.grad = None

    def step(self) -> None:
        beta1, beta2 = self.betas
        for p, (steps, mean, square) in self.state.items():
            if p.grad is None:
                continue
            weight, gradient = p.detach().double(), p.grad.double()
            t, m, v = steps + 1, beta1 * mean + (1 - beta1) * gradient, beta2 * square + (1 - beta2) * gradient**2
            self.state[p] = t, m, v
            r = m / (1 - beta1**t) / ((v / (1 - beta2**t)).sqrt() + 1e-6) + self.weight_decay * weight
            p.detach().copy_(weight - self.lr * weight.norm() / r.norm() * r)


def regularized(parameters: list[Tensor]) -> optim.Optimizer:
    """Adam on half the gradient plus those of two penalties, with bounds on the norms of each tensor."""

    def before(*_: object) -> None:
        for p in parameters:
            if p.grad is not None:
                p.grad = 0.5 * p.grad + torch.autograd.grad((0.02 * p.abs() + 0.1 / 2 * p * p).sum(), p)[0]
                p.grad *= min(1, 0.5 / p.grad.norm())

    def after(*_: object) -> None:
        for p in parameters:
            if p.grad is not None:
                p.detach().mul_(min(1, 2.5 / p.detach().norm()))

    optimizer = optim.Adam(parameters, lr=0.1)
    optimizer.register_step_pre_hook(before)
    optimizer.register_step_post_hook(after)
    return optimizer


def optimizers() -> dict[str, Tensor]:
    return {
        "sgd": trajectory(lambda p: optim.SGD(p, lr=0.1, weight_decay=0.1)),
        "sgd_momentum": trajectory(lambda p: optim.SGD(p, lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.01)),
        "sgd_nesterov": trajectory(lambda p: optim.SGD(p, lr=0.1, momentum=0.8, nesterov=True)),
        "sgd_clipped": trajectory(lambda p: optim.SGD(p, lr=0.5), max_norm=0.3),
        "adam": trajectory(lambda p: optim.Adam(p, lr=0.1)),
        "adam_decay": trajectory(lambda p: optim.Adam(p, 0.1, (0.8, 0.5), eps=1e-3, weight_decay=0.1, amsgrad=True)),
        "adamw": trajectory(lambda p: optim.AdamW(p, lr=0.1)),
        "adamw_amsgrad": trajectory(lambda p: optim.AdamW(p, 0.1, (0.9, 0.5), weight_decay=0.2, amsgrad=True)),
        "adamw_groups": trajectory(
            lambda p: optim.AdamW([{"params": p[:1]}, {"params": p[1:], "lr": 0.02}], lr=0.1, weight_decay=0.3)
        ),
        "rmsprop": trajectory(optim.RMSprop),
        "rmsprop_momentum": trajectory(lambda p: optim.RMSprop(p, 0.02, 0.8, eps=1e-3, weight_decay=0.1, momentum=0.5)),
        "rmsprop_centered": trajectory(lambda p: optim.RMSprop(p, 0.02, 0.9, momentum=0.7, centered=True)),
        "adagrad": trajectory(optim.Adagrad),
        "adagrad_decay": trajectory(lambda p: optim.Adagrad(p, 0.2, 0.3, 0.1, initial_accumulator_value=0.4, eps=0.01)),
        "lamb": trajectory(lambda p: Lamb(p, 0.1, (0.8, 0.9), weight_decay=0.2)),
        "regularized": trajectory(regularized),
    }


def factors(make: Callable[[Any], Any]) -> Tensor:
    optimizer = optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = make(optimizer)
    rates = []
    for _ in range(12):
        rates.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    return torch.tensor(rates, dtype=torch.float64)


def schedules() -> dict[str, Tensor]:
    return {
        "step": factors(lambda o: lr_scheduler.StepLR(o, 3, 0.5)),
        "exponential": factors(lambda o: lr_scheduler.ExponentialLR(o, 0.5 ** (1 / 3))),
        "cosine": factors(lambda o: lr_scheduler.CosineAnnealingLR(o, 11, 0.1)),
        "warm_up": factors(
            lambda o: lr_scheduler.SequentialLR(
                o, [lr_scheduler.LinearLR(o, 0.2, total_iters=4), lr_scheduler.CosineAnnealingLR(o, 8)], [4]
            )
        ),
    }


def assorted() -> nn.Module:
    """The layers and options that the zoo does not use, for indices [4, 4, 6]."""
    return nn.Sequential(
        nn.Embedding(9, 8),
        nn.LayerNorm([6, 8]),
        nn.Conv2d(4, 6, (3, 2), stride=(1, 2), padding=1, dilation=(2, 1), groups=2),
        nn.GELU(),
        nn.BatchNorm2d(6, affine=False, track_running_stats=False),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.Flatten(2),
        nn.BatchNorm1d(6, eps=1e-3, momentum=0.3),
        nn.LayerNorm(6, bias=False),
        nn.Softmax(1),
        nn.Flatten(),
        nn.Linear(36, 10, bias=False),
    )


def train(model: nn.Module, x: Tensor) -> Tensor:
    """The logits of two training steps and then of inference."""
    with torch.no_grad():
        for salt, parameter in enumerate(model.parameters()):
            parameter.copy_(pattern(salt, *parameter.shape) / math.sqrt(parameter[0].numel()))
    optimizer = optim.SGD(model.parameters(), lr=0.01)
    logits = []
    for _ in range(2):
        optimizer.zero_grad()
        logits.append(model(x))
        nn.functional.cross_entropy(logits[-1], torch.arange(len(x))).backward()
        optimizer.step()
    return torch.stack([*logits, model.eval()(x)]).detach()


def save(tensors: dict[str, Tensor], metadata: dict[str, str], path: Path) -> None:
    header: dict[str, Any] = {"__metadata__": metadata}
    data = b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": f"F{8 * tensor.itemsize}", "shape": list(tensor.shape), "data_offsets": offsets}
        data += tensor.numpy().tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def main() -> None:
    models = {
        "mlp": (torch_workloads.mlp(12, 16, 16, 10), pattern(0, 4, 12)),
        "cnn": (torch_workloads.cnn(), pattern(0, 4, 1, 28, 28)),
        "resnet20": (torch_workloads.WORKLOADS["resnet20"][0](), pattern(0, 4, 3, 12, 12)),
        "assorted": (assorted(), torch.arange(96).reshape(4, 4, 6) ** 2 // 7 % 9),
    }
    shapes = {
        name: "".join(f"{key} {list(value.shape)}\n" for key, value in sorted(model.state_dict().items()))
        for name, (model, _) in models.items()
    }
    logits = {name: train(model, x) for name, (model, x) in models.items()}
    save(optimizers() | schedules() | logits, shapes, Path(__file__).with_name("goldens.safetensors"))


if __name__ == "__main__":
    main()
