"""Batches, row functions and modules that the tests of `map_rows` share."""

import collections
import contextvars
import types

import jagged.torch as jt
import numpy as np
import torch
from torch import nn


def batch(*lengths, width=(4,), grad=False):
    values = torch.randn(sum(lengths), *width, requires_grad=grad)
    return jt.Jagged.from_lengths(values, torch.tensor(lengths))


def loop(f, x):
    return torch.stack([f(row) for row in x])


@jt.map_rows
def pool(history, query):
    """Attention pooling."""
    return (history @ query).softmax(0).T @ history


class Scaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4))
        self.scale = 2.0
        self.steps = 0

    def row(self, x):
        return (x * self.weight).sum(0) * (self.scale if self.training else -1.5)

    @jt.map_rows
    def decorated(self, x):
        return self.row(x)

    def forward(self, x):
        self.steps += 1
        return jt.map_rows(lambda row: self.row(row))(x)


class Optional(nn.Module):
    def __init__(self, activation=None):
        super().__init__()
        self.activation = activation

    def forward(self, x):
        x = self.activation(x) if self.activation else x
        return x * getattr(self, "gain", 1.5) + (self.shift if hasattr(self, "shift") else 0.5)


class Settings:
    factor = 2.0

    def __init__(self):
        self.table = {"a": [2.0]}
        self.many = [2.0] * 100
        self.array = np.full(3, 2.0)
        self.inner = types.SimpleNamespace(value=2.0)
        self.mapping = collections.UserDict(a=2.0)
        self.variable = contextvars.ContextVar("variable", default=2.0)

    @property
    def computed(self):
        return self.inner.value
