"""The IR of ATen ops. Importing a module here registers its ops."""

from . import bounds, indexing, nn, pointwise, reductions, shapes, views  # noqa: F401
from .factories import constant_tensor
from .registry import DECOMPOSITIONS, LOWERINGS, VIEWS

__all__ = ["DECOMPOSITIONS", "LOWERINGS", "VIEWS", "constant_tensor"]
