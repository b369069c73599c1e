"""A batch of several named features over one tensor of values."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from jagged import CheckError
from jagged.torch import _keyed_rows as keyed_rows
from jagged.torch import ops
from jagged.torch._builder import table
from jagged.torch._jagged import Jagged, assemble, check_parts, join_rows
from jagged.torch._modes import has_data

_T = TypeVar("_T")


class KeyedJagged:
    """The rows of several keys, one key after another, like TorchRec's `KeyedJaggedTensor`.

    Give either `lengths` or `offsets`; the rows must cover `values` exactly. `weights` runs
    parallel to `values`. Every key has the same number of rows unless `stride_per_key` gives each
    its own, as a number or as a list with a part for each rank. Then `inverse_indices[t, b]` may
    name the row of key `t` that sample `b` uses. `length_per_key`, each key's number of values,
    saves waiting for the device.
    """

    __module__ = "jagged.torch"

    def __init__(
        self,
        keys: Sequence[str],
        values: Tensor,
        *,
        lengths: Tensor | None = None,
        offsets: Tensor | None = None,
        weights: Tensor | None = None,
        stride_per_key: Sequence[int | Sequence[int]] | None = None,
        length_per_key: Sequence[int] | None = None,
        inverse_indices: Tensor | None = None,
    ) -> None:
        if isinstance(keys, str):
            raise TypeError(f"keys must be a list of names, but is the string {keys!r}")
        if (lengths is None) == (offsets is None):
            raise TypeError("KeyedJagged needs lengths or offsets, and derives the other")
        self._keys = list(keys)
        self._values, self._weights = values, weights
        self._lengths, self._offsets = lengths, offsets
        self._strides = _optional(_by_rank, stride_per_key)
        self._length_per_key = _optional(partial(_as_counts, "length_per_key"), length_per_key)
        self._inverse_indices = inverse_indices
        self._check()

    def _check(self) -> None:
        for name, bounds, extra in (("lengths", self._lengths, 0), ("offsets", self._offsets, 1)):
            if bounds is not None:
                check_parts(self._values, bounds, name)
                count = bounds.shape[0] - extra
                _expect(f"the number of rows in {name}", count, sum(self.stride_per_key()))
        total, num_keys = self._values.shape[0], len(self._keys)
        _expect("the size of stride_per_key", len(self.stride_per_key()), num_keys)
        if self._weights is not None:
            self._check_beside_values("weights", self._weights, total)
        if self._length_per_key is not None:
            _expect("the size of length_per_key", len(self._length_per_key), num_keys)
            _expect("the sum of length_per_key", sum(self._length_per_key), total)
        if self._inverse_indices is not None:
            self._check_beside_values("inverse_indices", self._inverse_indices, num_keys)
            _expect("the rank of inverse_indices", self._inverse_indices.dim(), 2)
        if not torch.compiler.is_compiling():
            for size in [*self.stride_per_key(), *(self._length_per_key or [])]:
                if size < 0:
                    raise CheckError(f"a key cannot have {size} rows or values")

    def _check_beside_values(self, name: str, tensor: Tensor, size: int) -> None:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, but is a {type(tensor).__name__}")
        if tensor.dim() == 0:
            raise ValueError(f"{name} needs at least one axis, but is a scalar")
        if tensor.device != self._values.device:
            raise ValueError(f"expected {name} on {self._values.device}, but got {tensor.device}")
        _expect(f"axis 0 of {name}", tensor.shape[0], size)

    @staticmethod
    def from_dict(
        rows: Mapping[str, Jagged], weights: Mapping[str, Tensor] | None = None
    ) -> KeyedJagged:
        """Joins each key's rows, and the weights of their values. Rows may differ in number."""
        for key, x in rows.items():
            if not isinstance(x, Jagged):
                raise TypeError(f"rows[{key!r}] must be a Jagged, but is a {type(x).__name__}")
        variable = len({len(x) for x in rows.values()}) > 1
        return KeyedJagged.concat(
            [
                KeyedJagged(
                    [key],
                    x.values(),
                    offsets=x.offsets(),
                    weights=None if weights is None else weights[key],
                    stride_per_key=[len(x)] if variable else None,
                    length_per_key=[x.values().shape[0]],
                )
                for key, x in rows.items()
            ]
        )

    @staticmethod
    def concat(parts: Sequence[KeyedJagged]) -> KeyedJagged:
        """Joins batches along their keys. Their strides must be equal, or all variable."""
        if not parts:
            raise CheckError("expected at least one part to join")
        for part in parts:
            if not isinstance(part, KeyedJagged):
                raise TypeError(f"expected KeyedJagged parts, but got a {type(part).__name__}")
        keyed = [part for part in parts if part._keys] or parts[:1]
        strides = _all_or_none("a variable stride", [part._strides for part in keyed])
        weights = _all_or_none("weights", [part._weights for part in keyed])
        inverses = _all_or_none("inverse_indices", [part._inverse_indices for part in keyed])
        if strides is None:
            for part in keyed[1:]:
                _expect("the stride of a later part", part.stride(), keyed[0].stride())
        counts = [part._length_per_key for part in keyed if part._length_per_key is not None]
        return KeyedJagged(
            _chain([part._keys for part in keyed]),
            _join_values([part._values for part in keyed]),
            lengths=torch.cat([part.lengths() for part in keyed]),
            weights=_optional(torch.cat, weights),
            stride_per_key=_optional(_chain, strides),
            length_per_key=_chain(counts) if len(counts) == len(keyed) else None,
            inverse_indices=_optional(torch.cat, inverses),
        )

    @staticmethod
    def empty(
        dtype: torch.dtype = torch.int64, device: torch.device | str | None = None
    ) -> KeyedJagged:
        """A batch without keys."""
        lengths = torch.empty(0, dtype=torch.int32, device=device)
        return KeyedJagged([], lengths.to(dtype), lengths=lengths, length_per_key=[])

    @staticmethod
    def from_torchrec(kjt: Any) -> KeyedJagged:
        """Shares the tensors of a `KeyedJaggedTensor`."""
        lengths, offsets = kjt.lengths_or_none(), kjt.offsets_or_none()
        if offsets is not None and offsets.numel() == 0:  # TorchRec's spelling of no rows.
            offsets = None
        if lengths is None and offsets is None:
            lengths = kjt.values().new_empty(0, dtype=torch.int32)
        names, inverse = kjt.inverse_indices_or_none() or (kjt.keys(), None)
        if inverse is not None and names != kjt.keys():
            inverse = inverse[[names.index(key) for key in kjt.keys()]]  # noqa: SIM118
        batch = KeyedJagged(
            kjt.keys(),
            kjt.values(),
            lengths=lengths,
            offsets=offsets if lengths is None else None,
            weights=kjt.weights_or_none(),
            stride_per_key=kjt.stride_per_key_per_rank() if kjt.variable_stride_per_key() else None,
            length_per_key=kjt.length_per_key_or_none(),
            inverse_indices=inverse,
        )
        batch._offsets = offsets
        return batch

    def to_torchrec(self) -> Any:
        """A `KeyedJaggedTensor` that shares the tensors."""
        return importlib.import_module("torchrec").KeyedJaggedTensor(
            self.keys(),
            self._values,
            self._weights,
            self._lengths,
            self._offsets,
            stride_per_key_per_rank=self.stride_per_key_per_rank(),
            length_per_key=_optional(list, self._length_per_key),
            inverse_indices=_optional(lambda x: (self.keys(), x), self._inverse_indices),
        )

    def keys(self) -> list[str]:
        return list(self._keys)

    def values(self) -> Tensor:
        return self._values

    def weights(self) -> Tensor | None:
        return self._weights

    def inverse_indices(self) -> Tensor | None:
        return self._inverse_indices

    def lengths(self) -> Tensor:
        """The length of each row of each key."""
        if self._lengths is None:
            (self._lengths,) = keyed_rows.lengths(self._offsets, self._values.shape[0])
        return self._lengths

    def offsets(self) -> Tensor:
        """Where each row of each key starts, and where the last ends."""
        if self._offsets is None:
            (self._offsets,) = keyed_rows.offsets(self._lengths, self._values.shape[0])
        return self._offsets

    def stride(self) -> int:
        """The number of samples. With a variable stride and no inverse, the most of any key."""
        if self._strides is None:
            count = self.offsets().shape[0] - 1 if self._lengths is None else self._lengths.shape[0]
            return count // len(self._keys) if self._keys else 0
        if self._inverse_indices is not None:
            return self._inverse_indices.shape[1]
        return max([0, *self.stride_per_key()])

    def stride_per_key(self) -> list[int]:
        """Each key's number of rows."""
        if self._strides is None:
            return [self.stride()] * len(self._keys)
        return [sum(parts) for parts in self._strides]

    def stride_per_key_per_rank(self) -> list[list[int]] | None:
        """With a variable stride, how many of each key's rows came from each rank."""
        return _optional(_by_rank, self._strides)

    def length_per_key(self) -> list[int]:
        """Each key's number of values. The first call may wait for the device."""
        if self._length_per_key is None:
            self._length_per_key = self._count_values().tolist()
        return list(self._length_per_key)

    def offset_per_key(self) -> list[int]:
        """Where each key's values start, and where the last key's end."""
        return _starts(self.length_per_key())

    def sync(self) -> KeyedJagged:
        """Reads `length_per_key` now, so that nothing later waits for the device."""
        self.length_per_key()
        return self

    def _count_values(self) -> Tensor:
        first_rows = table(_starts(self.stride_per_key()), torch.int64, self._values.device)
        return keyed_rows.count_values(self.offsets(), first_rows, self._values.shape[0])[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __getitem__(self, key: str) -> Jagged:
        """The rows of a key, sharing its values. For its weights, use `with_values` first."""
        if key not in self._keys:
            raise KeyError(f"{key!r} is not one of the keys {self._keys}")
        t = len(self._keys) - 1 - self._keys[::-1].index(key)  # As in `to_dict` and TorchRec.
        return self._rows(
            _starts(self.stride_per_key())[t : t + 2], self.offset_per_key()[t : t + 2]
        )

    def to_dict(self) -> dict[str, Jagged]:
        """The rows of each key."""
        rows, values = pairwise(_starts(self.stride_per_key())), pairwise(self.offset_per_key())
        return {key: self._rows(*at) for key, *at in zip(self._keys, rows, values, strict=True)}

    def _rows(self, rows: Sequence[int], values: Sequence[int]) -> Jagged:
        bounds = self.offsets().narrow(0, rows[0], rows[1] - rows[0] + 1)
        part = self._values.narrow(0, values[0], values[1] - values[0])
        return assemble(part, keyed_rows.from_zero(bounds, *values)[0])

    def split(self, segments: Sequence[int]) -> list[KeyedJagged]:
        """Cuts the batch into parts of `segments[i]` keys, which share its tensors."""
        if sum(segments) != len(self._keys) or min([0, *segments]) < 0:
            raise CheckError(f"the segments {segments} do not divide {len(self._keys)} keys")
        parts = [slice(*bounds) for bounds in pairwise(_starts(segments))]
        strides, counts = self.stride_per_key(), self.length_per_key()
        totals = [sum(counts[part]) for part in parts]
        lengths = self.lengths().split_with_sizes([sum(strides[part]) for part in parts])
        values = self._values.split_with_sizes(totals)
        weights = None if self._weights is None else self._weights.split_with_sizes(totals)
        batches = [
            KeyedJagged(
                self._keys[part],
                values[i],
                lengths=lengths[i],
                weights=None if weights is None else weights[i],
                stride_per_key=None if self._strides is None else self._strides[part],
                length_per_key=counts[part],
            )
            for i, part in enumerate(parts)
        ]
        first_rows, first_values = _starts(strides), _starts(counts)
        for batch, part in zip(batches, parts, strict=True):
            # This checks `length_per_key`.
            batch._offsets = self._rows(
                [first_rows[part.start], first_rows[part.stop]],
                [first_values[part.start], first_values[part.stop]],
            ).offsets()
        return batches

    def permute(self, indices: Sequence[int], indices_tensor: Tensor | None = None) -> KeyedJagged:
        """Key `t` of the result is key `indices[t]`. Keys may repeat or drop out.

        It waits for the device only if they do and `length_per_key` is not known.
        `indices_tensor`, the same indices on the device, saves copying them there.
        """
        if isinstance(indices, Tensor):
            raise TypeError("indices must be a list; a tensor goes beside it, as indices_tensor")
        indices = _as_counts("indices", indices)
        for index in indices:
            if not 0 <= index < len(self._keys):
                raise IndexError(f"key {index} is out of range for {len(self._keys)} keys")

        if indices_tensor is not None and has_data(indices_tensor) and indices_tensor.is_cpu:
            _expect("indices_tensor", indices_tensor.tolist(), list(indices))

        def pick(items: list[_T]) -> list[_T]:
            return [items[index] for index in indices]

        device = self._values.device
        order = table(indices, torch.int32, device) if indices_tensor is None else indices_tensor
        counts = _optional(pick, self._length_per_key)
        is_bijection = len(set(indices)) == len(indices) == len(self._keys)
        total = self._values.shape[0] if is_bijection else _optional(sum, counts)
        if self._strides is None:
            lengths, values, weights = ops.permute_2D_sparse_data_input1D(
                order, self.lengths(), self._values, self.stride(), self._weights, total
            )
        else:
            strides = self.stride_per_key()
            _, lengths, _ = ops.permute_1D_sparse_data(
                order, table(strides, torch.int64, device), self.lengths(), None, sum(pick(strides))
            )
            _, values, weights = ops.permute_1D_sparse_data(
                order, self._count_values(), self._values, self._weights, total
            )
        return KeyedJagged(
            pick(self._keys),
            values,
            lengths=lengths,
            weights=weights,
            stride_per_key=_optional(pick, self._strides),
            length_per_key=counts,
        )

    def all_to_all(self, splits: Sequence[int], group: Any = None) -> KeyedJagged:
        """Sends the next `splits[r]` keys to rank `r` of a `torch.distributed` process group.

        Every rank calls it, with the same keys and splits but any number of samples. Each gets its
        keys with the samples of all ranks, in the order of the ranks. Gradients flow back.
        """
        from jagged.torch._exchange import all_to_all

        return all_to_all(self, splits, group)

    def with_values(self, values: Tensor) -> KeyedJagged:
        """The same rows and weights, with other values."""
        self._check_beside_values("values", values, self._values.shape[0])
        result = self._map(lambda tensor: tensor)
        result._values = values
        return result

    def to(self, device: torch.device | str, non_blocking: bool = False) -> KeyedJagged:
        """Moves all tensors to a device."""
        return self._map(lambda x: x.to(device=device, non_blocking=non_blocking))

    def pin_memory(self) -> KeyedJagged:
        """A copy in page-locked memory."""
        return self._map(Tensor.pin_memory)

    def record_stream(self, stream: torch.Stream) -> None:
        """`Tensor.record_stream` on all tensors."""
        for name in _TENSORS:
            if (tensor := getattr(self, name)) is not None:
                tensor.record_stream(stream)

    def _map(self, change: Callable[[Tensor], Tensor]) -> KeyedJagged:
        tensors = {name: _optional(change, getattr(self, name)) for name in _TENSORS}
        return _assemble(tensors, self._keys, self._strides, self._length_per_key)

    def __repr__(self) -> str:
        strides = self.stride() if self._strides is None else self.stride_per_key()
        return (
            f"KeyedJagged(keys={self._keys}, stride={strides}, total={self._values.shape[0]}, "
            f"dtype={self._values.dtype}, weighted={self._weights is not None})"
        )


_TENSORS = ("_values", "_lengths", "_offsets", "_weights", "_inverse_indices")


def _optional(function: Callable[[Any], _T], argument: Any) -> _T | None:
    return None if argument is None else function(argument)


def _as_list(name: str, items: Any) -> list[Any]:
    """Arrays and tensors give Python's numbers."""
    if isinstance(items, (Tensor, np.ndarray)):
        items = items.tolist()
    if not isinstance(items, Iterable):
        raise TypeError(f"{name} must be a list, but is {items!r}")
    return list(items)


def _as_counts(name: str, items: Any) -> list[int]:
    counts = _as_list(name, items)
    for count in counts:
        if not isinstance(count, (int, np.integer, torch.SymInt)):
            raise TypeError(f"{name} must hold integers, but holds {count!r}")
    return counts


def _by_rank(strides: Sequence[int | Sequence[int]]) -> list[list[int]]:
    return [
        _as_counts("stride_per_key", parts if isinstance(parts, Sequence) else [parts])
        for parts in _as_list("stride_per_key", strides)
    ]


def _join_values(parts: Sequence[Tensor]) -> Tensor:
    joined = join_rows(parts)
    for part in parts:
        if joined.is_floating_point() and not part.is_floating_point() and part.shape[0] != 0:
            raise TypeError(f"joining would round the values of {part.dtype} to {joined.dtype}")
    return joined


def _starts(sizes: Sequence[int]) -> list[int]:
    return [0, *accumulate(sizes)]


def _chain(lists: Sequence[Sequence[_T]]) -> list[_T]:
    return [item for items in lists for item in items]


def _all_or_none(what: str, items: Sequence[_T | None]) -> list[_T] | None:
    given = [item for item in items if item is not None]
    if given and len(given) < len(items):
        raise CheckError(f"only {len(given)} of the {len(items)} parts have {what}")
    return given or None


def _expect(what: str, found: _T, expected: _T) -> None:
    if torch.compiler.is_compiling():  # A size may be one that only the data knows.
        torch._check(found == expected)
    elif found != expected:
        raise CheckError(f"expected {what} to be {expected}, but got {found}")


def _assemble(
    tensors: Mapping[str, Any],
    keys: list[str],
    strides: list[list[int]] | None,
    length_per_key: list[int] | None = None,
) -> KeyedJagged:
    """A batch of parts that need no check, or that are a pytree's placeholders."""
    result = object.__new__(KeyedJagged)
    result._keys, result._strides, result._length_per_key = keys, strides, length_per_key
    for name in _TENSORS:
        setattr(result, name, tensors.get(name))
    return result


def _flatten_with_keys(x: KeyedJagged) -> tuple[list[tuple[Any, Any]], Any]:
    """Leaves out what is derived, so that the structure is the same for every batch."""
    x.lengths()
    names = [name for name in _TENSORS if name != "_offsets" and getattr(x, name) is not None]
    children = [(pytree.GetAttrKey(name), getattr(x, name)) for name in names]
    return children, [names, x._keys, x._strides]


def _flatten(x: KeyedJagged) -> tuple[list[Any], Any]:
    children, context = _flatten_with_keys(x)
    return [child for _, child in children], context


pytree.register_pytree_node(
    KeyedJagged,
    _flatten,
    lambda children, context: _assemble(dict(zip(context[0], children, strict=True)), *context[1:]),
    serialized_type_name="jagged.torch.KeyedJagged",
    flatten_with_keys_fn=_flatten_with_keys,
)
torch.serialization.add_safe_globals([KeyedJagged])
