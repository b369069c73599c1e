"""Reads from a function's bytecode which variables and attributes it can use."""

import collections
import dis
import functools
import types
from typing import NamedTuple

# The attributes that code reads from a value, one after another. () is any use of the value.
Chain = tuple[str, ...]


class Uses(NamedTuple):
    chains: dict[str, set[Chain]]
    globals: set[str]
    names: set[str]
    imports: set[str]
    # What `hasattr` or `getattr` may ask for.
    optional_names: set[str]


@functools.cache
def find_uses(code: types.CodeType) -> Uses:
    """How code, and the functions defined in it, use each variable."""
    uses = Uses(collections.defaultdict(set), set(), set(code.co_names), set(), set())
    if uses.names & {"getattr", "hasattr"}:
        uses.optional_names.update(c for c in code.co_consts if type(c) is str and c.isidentifier())
    instructions = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for position, instruction in enumerate(instructions):
        name = instruction.opname
        if name == "IMPORT_NAME":
            uses.imports.add(instruction.argval)
        if not any(load in name for load in ("LOAD_FAST", "DEREF", "LOAD_GLOBAL", "LOAD_NAME")):
            continue
        chain = []
        for following in instructions[position + 1 :]:
            if following.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
                break
            chain.append(following.argval)
        loaded = instruction.argval
        *others, variable = loaded if isinstance(loaded, tuple) else (loaded,)
        uses.chains[variable].add(tuple(chain))
        for other in others:
            uses.chains[other].add(())
        if name in ("LOAD_GLOBAL", "LOAD_NAME"):
            uses.globals.add(variable)
    if "super" in code.co_names and code.co_argcount:
        uses.chains[code.co_varnames[0]].add(())
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner = find_uses(constant)
            for variable in (*constant.co_freevars, *inner.globals):
                uses.chains[variable] |= inner.chains[variable]
            uses.globals.update(inner.globals)
            uses.names.update(inner.names)
            uses.imports.update(inner.imports)
            uses.optional_names.update(inner.optional_names)
    return uses
