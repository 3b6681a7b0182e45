"""The reference workloads in PyTorch. This file is their exact definition.

Each run prints one JSON line: the median time of a whole training step (forward,
backward, optimizer) on random data, the time until the first step is done, and
the process's peak memory.

    python torch_workloads.py gpt --mode compile --dtype bf16 --device cpu
"""

from collections.abc import Callable
from itertools import pairwise

import timing
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def mlp(*widths: int) -> nn.Module:
    layers: list[nn.Module] = []
    for fan_in, fan_out in pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def conv_bn(fan_in: int, fan_out: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    conv = nn.Conv2d(fan_in, fan_out, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(fan_out))


def cnn() -> nn.Module:
    return nn.Sequential(
        conv_bn(1, 32), nn.ReLU(), nn.MaxPool2d(2),
        conv_bn(32, 64), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), mlp(64 * 7 * 7, 128, 10),
    )  # fmt: skip


class Residual(nn.Module):
    def __init__(self, fan_in: int, fan_out: int) -> None:
        super().__init__()
        stride = fan_out // fan_in
        self.body = nn.Sequential(conv_bn(fan_in, fan_out, stride), nn.ReLU(), conv_bn(fan_out, fan_out))
        self.skip = nn.Identity() if stride == 1 else conv_bn(fan_in, fan_out, stride, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.body(x) + self.skip(x))


def resnet(*widths: int) -> nn.Module:
    blocks = [Residual(a, b) for a, b in pairwise(widths[:1] + widths)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 10)]
    return nn.Sequential(conv_bn(3, widths[0]), nn.ReLU(), *blocks, *head)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, context: int, width: int, heads: int, depth: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(depth)], nn.LayerNorm(width))
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        return F.linear(self.blocks(self.tokens(ids) + self.positions.weight), self.tokens.weight)


# name: (model, input shape, classes). Integer inputs for Gpt, normal floats otherwise.
WORKLOADS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...], int]] = {
    "mlp-small": (lambda: mlp(784, 128, 10), (64, 784), 10),
    "mlp-wide": (lambda: mlp(1024, 2048, 2048, 10), (256, 1024), 10),
    "cnn": (cnn, (128, 1, 28, 28), 10),
    "resnet20": (lambda: resnet(16, 16, 16, 32, 32, 32, 64, 64, 64), (64, 3, 32, 32), 10),
    "gpt": (lambda: Gpt(256, 128, 256, 4, 4), (16, 128), 256),
    # Sized for a GPU.
    "resnet18": (lambda: resnet(64, 64, 128, 128, 256, 256, 512, 512), (512, 3, 32, 32), 10),
    "gpt2": (lambda: Gpt(50304, 1024, 768, 12, 12), (16, 1024), 50304),
}


def captured(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """The whole step, optimizer too, as one CUDA graph. The first calls run as usual, to warm up for the capture."""
    graph = torch.cuda.CUDAGraph()
    side = torch.cuda.Stream()
    losses: list[Tensor] = []

    def replay() -> Tensor:
        if len(losses) < timing.WARM_UP_STEPS:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                losses.append(step().detach())
            torch.cuda.current_stream().wait_stream(side)
            return losses[-1]
        if len(losses) == timing.WARM_UP_STEPS:
            with torch.cuda.graph(graph):
                losses.append(step().detach())
        graph.replay()
        return losses[-1]

    return replay


def make_step(name: str, mode: str, dtype: str, device: str) -> Callable[[], Tensor]:
    build, shape, classes = WORKLOADS[name]
    model = build().to(device)
    if isinstance(model, Gpt):
        x, y = torch.randint(classes, (2, *shape), device=device)
    else:
        x, y = torch.randn(shape, device=device), torch.randint(classes, shape[:1], device=device)
    if x.dim() == 4:
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True, capturable="graph" in mode)

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=dtype == "bf16"):
            return F.cross_entropy(model(x).flatten(0, -2), y.flatten())

    if "compile" in mode:
        # Inductor's own graphs cannot be captured again.
        loss_of = torch.compile(loss_of, mode="reduce-overhead" if device != "cpu" and mode == "compile" else None)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return captured(step) if "graph" in mode else step


def main() -> None:
    parser = timing.argument_parser(__doc__, WORKLOADS)
    parser.add_argument("--mode", choices=["eager", "compile", "graph", "compile-graph"], default="eager")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # Before any thread starts, so that all of them inherit it.
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # f32 means f32 on both sides
    step = make_step(args.workload, args.mode, args.dtype, args.device)
    timing.measure(f"torch {torch.__version__} {args.mode}", step, args)


if __name__ == "__main__":
    main()
