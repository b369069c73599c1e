"""Random calls of each of FBGEMM's ops, and its definition in plain loops."""

# Importing a family adds its ops to CASES.
from . import ids, padding, pooled, products, ranges, selection, sll  # noqa: F401
from .batches import CASES, Case, Draw, cat, complete, rows, spans

__all__ = ["CASES", "Case", "Draw", "cat", "complete", "rows", "spans"]
