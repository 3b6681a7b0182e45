"""The CPU-sized workloads of torch_workloads.py in JAX, each step one jitted function."""

import os
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import timing
from jax import Array, lax

Tree = Any
Model = tuple[Tree, Callable[[Tree, Array], Array]]
RNG = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return jnp.asarray(RNG.normal(scale=0.02, size=shape), jnp.float32)


def uniform(*shape: int) -> Array:
    """PyTorch's initial weights, so that the loss starts and falls as it does there."""
    return jnp.asarray(RNG.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[:-1])), jnp.float32)


def dense(fan_in: int, fan_out: int) -> Tree:
    return uniform(fan_in, fan_out), jnp.zeros(fan_out)


def affine(width: int) -> Tree:
    return jnp.ones(width), jnp.zeros(width)


def linear(p: Tree, x: Array) -> Array:
    return x @ p[0] + p[1]


def norm(p: Tree, x: Array, axes: tuple[int, ...]) -> Array:
    wide = x.astype(jnp.float32)
    unit = (wide - wide.mean(axes, keepdims=True)) * lax.rsqrt(wide.var(axes, keepdims=True) + 1e-5)
    return unit.astype(x.dtype) * p[0] + p[1]


def conv(fan_in: int, fan_out: int, kernel: int = 3) -> Tree:
    return uniform(kernel, kernel, fan_in, fan_out), affine(fan_out)


def conv_bn(p: Tree, x: Array, stride: int = 1) -> Array:
    y = lax.conv_general_dilated(x, p[0], (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return norm(p[1], y, (0, 1, 2))


def mlp(*widths: int) -> Model:
    def apply(p: Tree, x: Array) -> Array:
        for layer in p[:-1]:
            x = jax.nn.relu(linear(layer, x))
        return linear(p[-1], x)

    return [dense(a, b) for a, b in pairwise(widths)], apply


def cnn() -> Model:
    head, apply_head = mlp(64 * 7 * 7, 128, 10)

    def apply(p: Tree, x: Array) -> Array:
        for layer in p[0]:
            x = jax.nn.relu(conv_bn(layer, x))
            n, h, w, c = x.shape
            x = x.reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4))
        return apply_head(p[1], x.reshape(len(x), -1))

    return ([conv(1, 32), conv(32, 64)], head), apply


def resnet(*widths: int) -> Model:
    def apply(p: Tree, x: Array) -> Array:
        x = jax.nn.relu(conv_bn(p[0], x))
        for first, second, skip in p[1]:
            body = conv_bn(second, jax.nn.relu(conv_bn(first, x, 2 if skip else 1)))
            x = jax.nn.relu(body + (conv_bn(skip, x, 2) if skip else x))
        return linear(p[2], x.mean((1, 2)))

    pairs = pairwise(widths[:1] + widths)
    blocks = [(conv(a, b), conv(b, b), None if a == b else conv(a, b, 1)) for a, b in pairs]
    return (conv(3, widths[0]), blocks, dense(widths[-1], 10)), apply


def gpt(vocabulary: int, context: int, d: int, heads: int, depth: int) -> Model:
    def apply(p: Tree, ids: Array) -> Array:
        tokens, positions, blocks, last = p
        x = tokens[ids] + positions
        for norm1, qkv, out, norm2, up, down in blocks:
            q, k, v = jnp.moveaxis(linear(qkv, norm(norm1, x, (-1,))).reshape(*ids.shape, 3, heads, -1), 2, 0)
            x += linear(out, jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
            x += linear(down, jax.nn.gelu(linear(up, norm(norm2, x, (-1,)))))
        return norm(last, x, (-1,)) @ tokens.T

    blocks = [
        (affine(d), dense(d, 3 * d), dense(d, d), affine(d), dense(d, 4 * d), dense(4 * d, d)) for _ in range(depth)
    ]
    return (normal(vocabulary, d), normal(context, d), blocks, affine(d)), apply


WORKLOADS: dict[str, tuple[Callable[[], Model], tuple[int, ...], int]] = {
    "mlp-small": (lambda: mlp(784, 128, 10), (64, 784), 10),
    "mlp-wide": (lambda: mlp(1024, 2048, 2048, 10), (256, 1024), 10),
    "cnn": (cnn, (128, 28, 28, 1), 10),
    "resnet20": (lambda: resnet(16, 16, 16, 32, 32, 32, 64, 64, 64), (64, 32, 32, 3), 10),
    "gpt": (lambda: gpt(256, 128, 256, 4, 4), (16, 128), 256),
}


def main() -> None:
    args = timing.argument_parser(__doc__, WORKLOADS).parse_args()
    # XLA starts a thread for each core that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    jax.config.update("jax_platforms", args.device)
    dtype = jnp.bfloat16 if args.dtype == "bf16" else jnp.float32
    build, shape, classes = WORKLOADS[args.workload]
    params, apply = build()
    if args.workload == "gpt":
        x, y = jnp.asarray(RNG.integers(classes, size=(2, *shape)))
    else:
        x, y = jnp.asarray(RNG.normal(size=shape), dtype), jnp.asarray(RNG.integers(classes, size=shape[0]))

    def loss_of(p: Tree, x: Array, y: Array) -> Array:
        logits = apply(jax.tree.map(lambda w: w.astype(dtype), p), x).astype(jnp.float32)
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[..., None], -1).mean()

    def adamw_step(state: Tree, x: Array, y: Array) -> tuple[Tree, Array]:
        p, m, v, t = state
        loss, g = jax.value_and_grad(loss_of)(p, x, y)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        scale_m, scale_v = 1 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        p = jax.tree.map(lambda p, m, v: p - 1e-4 * (m * scale_m / (jnp.sqrt(v * scale_v) + 1e-8) + 0.01 * p), p, m, v)
        return (p, m, v, t + 1), loss

    jitted = jax.jit(adamw_step, donate_argnums=0)
    state = (params, jax.tree.map(jnp.zeros_like, params), jax.tree.map(jnp.zeros_like, params), jnp.float32(1))

    def step() -> Array:
        nonlocal state
        state, loss = jitted(state, x, y)
        return loss

    timing.measure(f"jax {jax.__version__} jit", step, args)


if __name__ == "__main__":
    main()
