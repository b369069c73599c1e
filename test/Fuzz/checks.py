"""Compiled code against the interpreter, and transforms against their definitions."""

import re
from dataclasses import dataclass, replace

import numpy as np
from server import Call, Refusal

# By the narrowest float of a program: its precision, and the error that is allowed in units of
# a result's largest entry plus 1.
PRECISIONS = {
    "bf16": (2**-8, 2**-4),
    "f16": (2**-11, 2**-7),
    "f32": (2**-24, 1e-4),
    "f64": (2**-53, 1e-10),
}
# The documented limits that random programs run into.
LIMITS = re.compile(r"trip count")


class Mismatch(Exception):
    pass


class Limit(Exception):
    """A transform met one of `LIMITS`."""


def is_float(array):
    return array.dtype.kind == "f"


def magnitude(array):
    return np.abs(array[np.isfinite(array)], dtype=float).max(initial=0)


def compare(what, actual, expected, tolerance, leeway=None):
    """Floats may be off by `tolerance` of the largest, and by each result's `leeway`."""
    if len(actual) != len(expected):
        raise Mismatch(f"{what}: {len(actual)} results, not {len(expected)}")
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if got.shape != wanted.shape:
            raise Mismatch(f"{what}: result {number} has shape {got.shape}, not {wanted.shape}")
        agrees = got == wanted
        if is_float(wanted):
            allowed = tolerance * (1 + magnitude(wanted)) + (leeway[number] if leeway else 0)
            agrees = np.isclose(got.astype(float), wanted.astype(float), 0, allowed, equal_nan=True)
        if not agrees.all():
            at = tuple(np.argwhere(~np.asarray(agrees))[0].tolist())
            raise Mismatch(
                f"{what}: result {number} has {got[at]}, not {wanted[at]}, at {at}"
                f" ({np.sum(~agrees)} of {got.size} entries differ)"
            )


def measure_leeway(server, random, call, expected, precision):
    """How far the results move if the inputs are off by a few roundings."""
    leeway = [0] * len(expected)
    for _ in range(3):
        inputs = [
            x * (1 + 8 * precision * random.standard_normal(x.shape)) if is_float(x) else x
            for x in call.inputs
        ]
        moved = server.run(replace(call, inputs=inputs))
        leeway = [
            max(most, magnitude(a.astype(float) - b))
            for most, a, b in zip(leeway, moved, expected, strict=True)
        ]
    return leeway


class Targets:
    """Checks other ways to run a call against the interpreter."""

    def __init__(self, server, random, call):
        self.server, self.random, self.call = server, random, call
        self.expected = server.run(call)
        self.precision, self.tolerance = next(
            value for name, value in PRECISIONS.items() if name in call.ir or name == "f64"
        )

    def check(self, target, *, fuse=True, ir=None):
        server, call = self.server, replace(self.call, ir=ir or self.call.ir)
        what = f"{call.entry} on {target}{'' if fuse else ', unfused'}"
        optimize = target == "cpu" and bool(self.random.random() < 0.05)
        chip = str(self.random.choice(("sm_80", "sm_90a")))
        bits = int(self.random.choice((128, 256, 512)))
        actual, command = server.run(call, target, fuse, optimize, chip, bits), server.command
        try:
            compare(what, actual, self.expected, self.tolerance)
        except Mismatch:
            leeway = measure_leeway(server, self.random, self.call, self.expected, self.precision)
            server.call, server.command = call, command
            compare(what, actual, self.expected, self.tolerance, leeway)

    def check_passes(self):
        """Interprets the function after the passes on tensors. Tells if fusion changes it."""
        transform, call = self.server.transform, self.call
        self.check("interp", ir=transform(call, "jagged-infer-shapes"))
        steps = f"jagged-prepare-entries{{entry={call.entry}}},jagged-insert-checks"
        unfused = transform(call, f"{steps},jagged-decompose,cse")
        fused = transform(replace(call, ir=unfused), "jagged-fuse,cse")
        self.check("interp", ir=fused)
        return fused != unfused


@dataclass
class Subject:
    """A function in f64, with inputs and the interpreter's results for them."""

    call: Call
    results: list[np.ndarray]
    mappable: list[bool]


class Transforms:
    """Each method checks a transform of a subject, and gives the next subject."""

    def __init__(self, server, random, stops_gradient):
        self.server, self.random, self.stops_gradient = server, random, stops_gradient
        self.passes = []

    def add_function(self, subject, name, options=""):
        passes = f"jagged-{name}{{func={subject.call.entry} {options}}}"
        try:
            return self.server.transform(subject.call, passes), passes
        except Refusal as refusal:
            if LIMITS.search(str(refusal)):
                raise Limit from refusal
            raise

    def apply(self, subject, name, options, inputs):
        ir, passes = self.add_function(subject, name, options)
        self.passes.append(passes)
        call = Call(ir, f"{subject.call.entry}_{name}", inputs)
        extra = len(inputs) - len(subject.mappable)
        return Subject(call, self.server.run(call), subject.mappable + [True] * extra)

    def noise_like(self, arrays):
        return [np.asarray(self.random.standard_normal(x.shape)) for x in arrays if is_float(x)]

    def pick_variables(self, subject):
        floats = [i for i, x in enumerate(subject.call.inputs) if is_float(x)]
        if not floats or not any(map(is_float, subject.results)):
            raise Limit
        wrt = [i for i in floats if self.random.random() < 0.75] or floats
        tangents = self.noise_like(subject.call.inputs[i] for i in wrt)
        return wrt, f"wrt={','.join(map(str, wrt))}", tangents

    def difference(self, subject, wrt, tangents, step):
        ends = []
        for shift in (step, -step):
            inputs = [*subject.call.inputs]
            for i, tangent in zip(wrt, tangents, strict=True):
                inputs[i] = inputs[i] + shift * tangent
            ends.append(self.server.run(replace(subject.call, inputs=inputs)))
        return [np.asarray((a - b) / (2 * step)) for a, b in zip(*ends, strict=True) if is_float(a)]

    def check_slopes(self, subject, wrt, tangents, check):
        """Calls `check` with finite differences. A step may cross a kink, so there are three."""
        call, command = self.server.call, self.server.command
        for step in (1e-6, 1e-8, 1e-4):
            slopes = self.difference(subject, wrt, tangents, step)
            self.server.call, self.server.command = call, command
            try:
                return check(slopes)
            except Mismatch:
                if step == 1e-4:
                    raise

    def jvp(self, subject):
        wrt, options, tangents = self.pick_variables(subject)
        new = self.apply(subject, "jvp", options, subject.call.inputs + tangents)
        count = len(subject.results)
        compare(new.call.entry, new.results[:count], subject.results, 1e-9)
        if not self.stops_gradient:
            self.check_slopes(
                subject,
                wrt,
                tangents,
                lambda slopes: compare(new.call.entry, new.results[count:], slopes, 1e-5),
            )
        return new

    def vjp(self, subject):
        wrt, options, tangents = self.pick_variables(subject)
        cotangents = self.noise_like(subject.results)
        new = self.apply(subject, "vjp", options, subject.call.inputs + cotangents)
        count = len(subject.results)
        compare(new.call.entry, new.results[:count], subject.results, 1e-9)

        def check(slopes):
            forward = [np.sum(a * b) for a, b in zip(slopes, cotangents, strict=True)]
            backward = [np.sum(a * b) for a, b in zip(new.results[count:], tangents, strict=True)]
            leeway = 1e-5 * sum(np.linalg.norm(slope) for slope in slopes)
            compare(
                f"<Jv, w> of {new.call.entry}",
                [np.sum(backward)],
                [np.sum(forward)],
                1e-5,
                [leeway],
            )

        if self.stops_gradient:
            ir, _ = self.add_function(subject, "jvp", options)
            check(
                self.server.run(
                    Call(ir, f"{subject.call.entry}_jvp", subject.call.inputs + tangents)
                )[count:]
            )
        else:
            self.check_slopes(subject, wrt, tangents, check)
        if self.random.random() < 0.4:
            self.check_split(subject, options, cotangents, new.results)
        return new

    def check_split(self, subject, options, cotangents, expected):
        ir, _ = self.add_function(subject, "vjp", f"{options} split")
        entry, count = subject.call.entry, len(subject.results)
        forward = self.server.run(Call(ir, f"{entry}_forward", subject.call.inputs))
        backward = Call(ir, f"{entry}_backward", forward[count:] + cotangents)
        compare(
            f"the split of {entry}", forward[:count] + self.server.run(backward), expected, 1e-9
        )
        if self.random.random() < 0.08:
            Targets(self.server, self.random, backward).check("cpu")

    def vmap(self, subject):
        random, inputs = self.random, subject.call.inputs
        candidates = [i for i, mappable in enumerate(subject.mappable) if mappable]
        if not candidates:
            raise Limit
        mapped = [i for i in candidates if random.random() < 0.5] or candidates[-1:]
        slices, axes = [[*inputs] for _ in range(random.integers(1, 4))], ["none"] * len(inputs)
        stacked = [*inputs]
        for i in mapped:
            for other in slices[1:]:
                shape = inputs[i].shape
                other[i] = np.asarray(
                    random.standard_normal(shape)
                    if is_float(inputs[i])
                    else random.integers(-4, 5, shape)
                )
            axes[i] = int(random.integers(inputs[i].ndim + 1))
            stacked[i] = np.stack([one[i] for one in slices], axes[i])
        out_axes = [
            int(random.integers(y.ndim + 1)) * (random.random() < 0.3) for y in subject.results
        ]
        each = [subject.results] + [
            self.server.run(replace(subject.call, inputs=one)) for one in slices[1:]
        ]
        options = f"in-axes={','.join(map(str, axes))} out-axes={','.join(map(str, out_axes))}"
        options += f" size={len(slices)}" * (random.random() < 0.2)
        new = self.apply(subject, "vmap", options, stacked)
        expected = [np.stack(parts, axis) for axis, *parts in zip(out_axes, *each, strict=True)]
        compare(new.call.entry, new.results, expected, 1e-9)
        return new
