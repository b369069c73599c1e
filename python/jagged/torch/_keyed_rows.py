"""The structure of a keyed batch. Each program checks that the rows cover the values exactly."""

from jagged.torch._builder import Rows, Size, Value, dense, program, require


def _covering(offsets: Value, total: Size) -> Rows:
    def checked(b: Value) -> Value:
        require((b > 0) | offsets[b].equals(0), "offsets[0] is {}, but must be 0", offsets[b])
        return offsets[b]

    return Rows.of_offsets(dense.generate([offsets.size()], checked), total)


@program("KeyedJagged")
def lengths(offsets: Value, total: Size) -> Value:
    return _covering(offsets, total).lengths(offsets.dtype)


@program("KeyedJagged")
def offsets(lengths: Value, total: Size) -> Value:
    return Rows.of_lengths(lengths, total).offsets(lengths.dtype)


@program("KeyedJagged")
def count_values(offsets: Value, first_rows: Value, total: Size) -> Value:
    """The number of values of each key."""
    return _covering(dense.gather(offsets, first_rows), total).lengths()


@program("KeyedJagged")
def from_zero(offsets: Value, start: Size, end: Size) -> Value:
    """The offsets of one key, whose values `length_per_key` puts between `start` and `end`."""
    last = offsets.size() - 1

    def shifted(b: Value) -> Value:
        agrees = ((b > 0) | offsets[b].equals(start)) & ((b < last) | offsets[b].equals(end))
        message = "length_per_key puts a key at {} to {}, but one of its bounds is {}"
        require(agrees, message, start, end, offsets[b])
        return (offsets[b] - start).to(offsets.dtype)

    return dense.generate([offsets.size()], shifted)
