"""Traces PyTorch code for one row into a function of the `jagged` dialect.

| Module | Job |
|---|---|
| `tracer` | Runs the body, and describes the function that results |
| `functions`, `replacements`, `dispatch` | Intercept PyTorch's Python API and its ATen ops |
| `tensors`, `symbols` | The tensors and the row-dependent numbers that the body holds |
| `validation`, `lowering` | What each op takes, and its IR |
| `loops`, `layout`, `values`, `scalars`, `sizes` | What lowerings are written in |
| `graph`, `slots`, `regions`, `module` | The IR's text |
"""

from .errors import TraceError
from .tensors import RowTensor
from .tracer import Operand, Traced, trace

__all__ = ["Operand", "RowTensor", "TraceError", "Traced", "trace"]
