"""Bodies for `row_loops.check`, which has the meaning of each parameter's name."""

from .elementwise import ELEMENTWISE
from .losses import LOSSES, PER_EXAMPLE_GRADIENTS
from .products import PRODUCTS
from .rare import RARE
from .reductions import REDUCTIONS
from .shapes import SHAPES
from .writes import WRITES

__all__ = ["BODIES", "RARE"]

BODIES = PRODUCTS | ELEMENTWISE | REDUCTIONS | SHAPES | WRITES | LOSSES | PER_EXAMPLE_GRADIENTS
