"""Elementwise code and new tensors."""

import torch
import torch.nn.functional as F

from .sizes import length

ELEMENTWISE = {
    "arithmetic": lambda x, y, v: (1 - x * y + v / 3) / (2 + y**2) - torch.add(x, y, alpha=0.3),
    "powers": lambda x, y: (x.abs() ** 1.7, 2**x, x.abs() ** y, x**3, x.abs() ** -0.5, x.square()),
    "functions": lambda x: (
        x.exp()
        + x.abs().log()
        + x.sin() * x.cos()
        + x.tanh()
        + x.erf()
        + x.expm1()
        + x.abs().log1p()
        + x.atan()
    ),
    "rounding": lambda x, y: (
        x.floor(),
        x.ceil(),
        (x * 3).round(),
        x.trunc(),
        x.sign(),
        x % y,
        x.fmod(0.3),
        x.frac(),
    ),
    "division": lambda x, ids: (
        (ids - 3) // 2,
        (ids - 3) % -4,
        ids / 4,
        torch.div(ids - 3, 2, rounding_mode="trunc"),
        x.detach() // 0.3,
    ),
    "extremes": lambda x, y: (
        torch.maximum(x, y),
        torch.min(x, y),
        x.clamp(-0.5, 0.5),
        x.clamp(min=y),
        x.clamp_max(0),
    ),
    "logic": lambda x, y, ids: (
        (x > 0) & ~(y <= 0.2) | (x == y),
        torch.logical_xor(x, y),
        (ids << 2) ^ 5,
        x.isfinite(),
        (x > 0) + (y > 0),
    ),
    "where": lambda x, y: (
        torch.where(x > 0, x, 0.25),
        torch.where(y > 0, 1, x),
        x.masked_fill(y > 0, -3),
    ),
    "promotion": lambda x, ids: (
        ids * 2.5,
        ids.int() + ids.sum(),
        x.detach().float() * x.detach().sum(),
        (ids.to(torch.uint8) * 60).long(),
        (ids > 2) * 3,
        ids.sqrt(),
        (x * 9).int(),
        ids.int().sum(),
    ),
    "relus": lambda x: (
        F.relu(x),
        F.relu6(x * 5),
        F.leaky_relu(x, 0.2),
        F.elu(x),
        F.selu(x),
        F.celu(x, 0.5),
        F.threshold(x, 0.1, 2),
    ),
    "smooth_gates": lambda x: (
        F.gelu(x),
        F.gelu(x, approximate="tanh"),
        F.silu(x),
        F.mish(x),
        F.softplus(x, 2),
        F.logsigmoid(x),
        F.glu(x),
    ),
    "hard_gates": lambda x, bias: (
        F.hardtanh(x),
        F.hardswish(x * 3),
        F.softsign(x),
        F.tanhshrink(x),
        F.softshrink(x),
        F.hardshrink(x),
        F.prelu(x, bias),
    ),
    "hard_sigmoid": lambda x: F.hardsigmoid(x * 3),
    "saturated": lambda x: (
        torch.sigmoid(x * 900),
        F.silu(x * 900),
        F.softplus(x * 900),
        F.elu(x * 900),
        F.logsigmoid(x * 900),
    ),
    "kinks": lambda x: (
        lambda zero: (
            F.relu(zero)
            + zero.abs()
            + zero.clamp(min=0) * 2
            + zero.sigmoid()
            + zero.norm(dim=1)[:, None]
        )
    )(x - x.detach()),
    "others": lambda x, y: (
        torch.lerp(x, y, 0.3),
        torch.logaddexp(x, y),
        x.addcmul(x, y),
        x.log().nan_to_num().detach(),
        x.sigmoid().logit(),
        x.atan2(y),
    ),
    "row_length": lambda x: (
        x / length(x),
        x * (length(x) + 1) ** -0.5,
        x + torch.tensor(length(x)),
        x * (length(x) // 2),
    ),
    "item": lambda x, v, k: x * v[0].item() + k.item(),
    "constants": lambda x: (
        x * torch.tensor([1.0, 2, 3, 4]) + torch.tensor(0.5) + x.new_tensor([1, 0, 0, 1])
    ),
    "factories": lambda x: (
        torch.arange(1, length(x) + 1),
        torch.arange(length(x), 0, -2),
        x.new_ones(length(x), 2),
        torch.full_like(x, 3),
        torch.eye(length(x)),
        torch.linspace(0, 1, 4),
    ),
    "detach": lambda x, y: x * x.detach() + y.data * y,
    "equal_offsets": lambda x, twin: (x * twin, x.T @ twin, torch.cat([x, twin], 1)),
    "identity": lambda x, v, ids: (x, v, ids, x),
}
