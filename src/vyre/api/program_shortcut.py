"""The shortcut for a call of a program that is like a recent one, at any sizes."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from vyre.api.outputs import fill
from vyre.dispatch.arguments import ArrayForm, ConstantForm, Form, NumberForm, TreeForm
from vyre.dispatch.cache import Entry
from vyre.dispatch.generated import Scope
from vyre.dispatch.parameters import checked_number
from vyre.frontend.annotations import NumberSpec, Spec
from vyre.guards import Guard, Lookup
from vyre.ir.types import BY_DTYPE, I64, ScalarType
from vyre.lower import Compiled, Unsuited
from vyre.runtime import pytorch
from vyre.runtime.arguments import is_contiguous, overlaps_itself
from vyre.runtime.device import Array
from vyre.runtime.profile import recording
from vyre.runtime.views import is_dense
from vyre.trace import results
from vyre.trace.current import tracing
from vyre.trace.inputs import as_input, is_array, view_of, wants_tensors
from vyre.trace.traces import Call

# The tests that arrays are apart grow with the square of their number.
_MAX_ARRAYS = 32

# The routine itself tests the sizes, before it does anything.
_TEXT = """
def entry(*args, **keywords):
    try:
        is_known = {tests}
    except (ValueError, KeyError):  # Such as a captured variable that was deleted.
        is_known = False
    if is_known:
        try:
            {run}
        except (Unsuited, Unlike):
            pass
        else:
            return {result}
    return fallback(*args, **keywords)
"""
_CHECKED = "outputs = run(inputs)"
_NATIVE = f"""if (outputs := try_plain(inputs)) is None:
                if not ({{}}): raise Unlike
                {_CHECKED}"""
_NUMPYS = {bool: np.bool_, int: np.int64, float: np.float64}


class _Unusual(Exception):
    """No shortcut is written for such a call."""


class _Unlike(Exception):
    """An array is not of the kind that a shortcut was written for."""


class _Code(str):
    """An expression for an argument."""


class ProgramShortcut:
    settings = ()

    def __init__(self, text: str, scope: Scope) -> None:
        self._text, self._scope = text, scope

    @classmethod
    def of(
        cls,
        known: dict[Hashable, ProgramShortcut | None],
        call: Call,
        compiled: Compiled,
        guards: Sequence[Guard],
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        out: Any,
    ) -> ProgramShortcut | None:
        """`known` keeps those that have been written for the call's trace."""
        if recording.get(()):
            return None
        guards = [*guards, *(Guard.take(Lookup.CONTEXT, mode) for mode in (recording, tracing))]
        guards += call.arguments.choice
        return cls.kept(
            known,
            call,
            guards,
            (len(args), *keywords, type(out)),
            lambda writer: writer.write(compiled, guards, len(args), keywords, out),
        )

    @classmethod
    def kept(
        cls,
        known: dict[Hashable, ProgramShortcut | None],
        call: Call,
        guards: Sequence[Guard],
        form: Hashable,
        write: Callable[[Writer], tuple[str, Scope]],
    ) -> ProgramShortcut | None:
        # These outlive `known`, or the shortcut holds them, so no other can have their addresses.
        held = [*(g.value for g in guards if g.is_repeatable), *call.arguments.constants]
        key = call.device, form, *map(type, call.arguments.given), *map(id, held)
        if key not in known:
            if len(known) > 16:
                known.clear()
            try:
                known[key] = cls(*write(Writer(call)))
            except _Unusual:
                known[key] = None
        return known.get(key)

    def same_as(self, other: ProgramShortcut) -> bool:
        return self is other

    def entry(self, fallback: Entry) -> Entry:
        return self._scope.function(self._text, fallback=fallback)


class Writer:
    """Each leaf of the arguments, and then each captured array, is left in a variable `a<k>`.

    For a tensor that is a NumPy view, and `given` names the variable that has the tensor itself.
    """

    def __init__(self, call: Call) -> None:
        self.call, self.trace, self.arguments = call, call.trace, call.arguments
        self.scope = Scope(
            **{"ndarray": np.ndarray, "may_share_memory": np.may_share_memory},
            **{"Run": results.Run, "Unsuited": Unsuited, "Unlike": _Unlike, "is_dense": is_dense},
        )
        self.name = self.scope.name
        self.inputs: dict[int, str] = {}
        self.given: dict[int, str] = {}
        self.export = "{}"
        if wants_tensors([*self.arguments.given, *call.captured]):
            self.export = f"{self.name(pytorch.as_tensor)}({{}})"
        self.mutable: list[str] = []
        self.into: list[tuple[int, int]] = []  # The result that goes into each array of `out`.
        self.arrays: dict[int, Any] = {}
        self.is_hosted = not any(type(x) is Array for x in call.leaves)
        # The leaves whose dtype, rank and order are tested by the native code that reads them.
        self.read_natively: Collection[int] = ()
        self.omitted: list[str] = []  # Those tests.
        self.gathered = False  # Whether a `*parameter` has a container that is in no variable.

    def write(
        self,
        compiled: Compiled,
        guards: Sequence[Guard],
        count: int,
        keywords: Mapping[str, Any],
        out: Any,
    ) -> tuple[str, Scope]:
        call, name = self.call, self.name
        loaded = compiled.loaded(call.inputs, call.device)
        is_plain = self.is_hosted and all(x.flags.c_contiguous for x in call.inputs)
        plain = is_plain and loaded.interpreter
        self.scope.names.update(run=loaded.run, try_plain=plain and plain.try_plain)
        if plain and out is None and not self.trace.decisions:
            self.read_natively = self.trace.takes
        tests = self.recognition(guards, count, keywords, out)
        run = _NATIVE.format(" and ".join(self.omitted) or True) if plain else _CHECKED
        if self.into:
            targets = "".join(f"a{k}, " for _, k in self.into)
            sources = "".join(f"outputs[{n}], " for n, _ in self.into)
            run = f"outputs = run(inputs, {{{', '.join(f'{n}: a{k}' for n, k in self.into)}}})"
            result = f"{name(fill)}(({targets}), ({sources})) or keywords['out']"
        else:
            result = self.returned()
        return _TEXT.format(tests=tests, run=run, result=result), self.scope

    def recognition(
        self, guards: Sequence[Guard], count: int, keywords: Mapping[str, Any], out: Any
    ) -> str:
        """An expression that is true for a call like this one, and sets `inputs`."""
        call, trace, name = self.call, self.trace, self.name
        if trace.shared or len(self.arguments.views) + len(trace.captured) > _MAX_ARRAYS:
            raise _Unusual
        tests = [f"len(args) == {count} and len(keywords) == {len(keywords) + (out is not None)}"]
        tests += self.argument_tests(count, keywords)
        tests += map(self.scope.guard_test, guards)
        first = len(self.arguments.leaves)
        for k, (source, array) in enumerate(zip(trace.captured, call.captured, strict=True), first):
            code = self.scope.look_up(source.source) if source.source else name(array)
            tests += self.array_tests(k, code, array)
        taken = [*trace.takes, *range(first, first + len(trace.captured))]
        written = {taken[k] for k in trace.program.writes}
        if out is not None:
            tests += self.out_tests(out, written)
        tests += self.overlap_tests(written)
        tests.append(f"(inputs := ({''.join(f'{self.inputs[k]}, ' for k in taken)})) is not None")
        tests += (f"{name(decision.holds_for)}(inputs)" for decision in trace.decisions)
        return " and ".join(tests)

    def returned(self) -> str:
        """An expression for what the function returns, given the routine's `outputs`."""
        trace = self.trace
        is_simple = not (trace.assignments or trace.refills)
        return (is_simple and self.result(trace.result, self.is_hosted)) or self.any_result()

    def out_tests(self, out: Any, written: set[int]) -> Iterator[str]:
        """The shapes are checked afterwards, so filling `out` must be the call's one effect."""
        trace, is_tuple = self.trace, type(out) is tuple
        recipes = trace.result.children if isinstance(trace.result, results.Tree) else None
        if written or trace.assignments or trace.refills or is_tuple != (recipes is not None):
            raise _Unusual
        codes, arrays = ["keywords['out']"], list(out) if is_tuple else [out]
        if is_tuple:
            yield f"type(out := keywords['out']) is tuple and len(out) == {len(out)}"
            codes = [f"out[{k}]" for k in range(len(out))]
        recipes = recipes or (trace.result,)
        if len(recipes) != len(arrays) or len(set(recipes)) < len(recipes):
            raise _Unusual
        for recipe, code, array in zip(recipes, codes, arrays, strict=True):
            is_dense = is_array(array) and view_of(array).flags.carray
            if not (isinstance(recipe, results.Output) and is_dense) or recipe.dtype != array.dtype:
                raise _Unusual
            if array.dtype not in BY_DTYPE:
                raise _Unusual
            written.add(k := len(self.arguments.leaves) + len(trace.captured) + len(self.into))
            self.into.append((recipe.number, k))
            yield from self.array_tests(k, code, array)
            yield from [f"a{k}.flags.aligned"] * (type(array) is np.ndarray)

    def argument_tests(self, count: int, keywords: Mapping[str, Any]) -> Iterator[str]:
        parameters = self.arguments.parameters
        values = parameters.bind(
            [_Code(f"args[{k}]") for k in range(count)],
            {key: _Code(f"keywords[{self.name(key)}]") for key in keywords},
        )
        for (name, spec), kind, form, value in zip(
            parameters.specs.items(),
            parameters.kinds,
            self.arguments.signature,
            values,
            strict=True,
        ):
            if kind is kind.VAR_KEYWORD or kind is kind.VAR_POSITIONAL:
                assert isinstance(form, TreeForm)
                self.gathered = True
                if kind is kind.VAR_KEYWORD:  # The function can see their order.
                    yield f"tuple(keywords) == {self.name(tuple(keywords))}"
                items = value.values() if isinstance(value, dict) else value
                for item, child in zip(items, form.children, strict=True):
                    yield from self.tests(item, child, name, spec)
            else:
                code = value if isinstance(value, _Code) else self.name(value)
                yield from self.tests(code, form, name, spec)

    def tests(self, code: str, form: Form, name: str, spec: Spec | None) -> Iterator[str]:
        if isinstance(form, ArrayForm):
            yield from self.array_tests(form.leaf, code, self.arguments.given[form.leaf])
        elif isinstance(form, NumberForm):
            yield from self.number_tests(form, code, name, spec)
        elif isinstance(form, ConstantForm):
            constant = self.arguments.constants[form.constant]
            # A graph's memory must not be kept, and a method is a new object each time.
            if hasattr(constant, "_never_changes") or inspect.ismethod(constant):
                raise _Unusual
            try:
                yield f"{code} is {self.name(weakref.ref(constant))}() is not None"
            except TypeError:
                yield f"{code} is {self.name(constant)}"
        elif isinstance(form, TreeForm):
            yield from self.tree_tests(form, code, name)
        else:
            yield f"{code} is t{form.container}"

    def tree_tests(self, form: TreeForm, code: str, name: str) -> Iterator[str]:
        (kind, keys), tree = form.kind, f"t{form.container}"
        if kind is slice or form.container in self.arguments.opened:
            raise _Unusual
        yield f"type({tree} := {code}) is {self.name(kind)}"
        if kind is not tuple and self.trace.met:
            yield f"id({tree}) not in {self.name(self.trace.met)}"
        if not issubclass(kind, tuple):
            yield from (f"{tree} is not {other}" for other in self.mutable)
            self.mutable.append(tree)
        if isinstance(keys, int):
            yield f"len({tree}) == {keys}"
            items = [f"{tree}[{k}]" for k in range(keys)]
        elif all(type(key) is str for key in keys):
            held = tree if issubclass(kind, dict) else f"{tree}.__dict__"
            yield f"tuple({held}) == {self.name(keys)}"
            items = [f"{held}[{self.name(key)}]" for key in keys]
        else:
            raise _Unusual
        for item, child in zip(items, form.children, strict=True):
            yield from self.tests(item, child, name, None)

    def number_tests(self, form: NumberForm, code: str, name: str, spec: Any) -> Iterator[str]:
        leaf, given = f"a{form.leaf}", type(self.arguments.given[form.leaf])
        if np.dtype(form.type) not in BY_DTYPE:
            raise _Unusual
        yield f"type({leaf} := {code}) is {self.name(given)}"
        is_converted = given is not form.type
        if is_converted or given is np.float32:
            yield "is_default_mode()"
        if is_converted and isinstance(spec, ScalarType | NumberSpec):
            converted = f"{self.name(checked_number)}({self.name(name)}, {leaf}, {self.name(spec)})"
            yield f"({leaf} := {converted}) is not None"
        if form.type is int:
            yield f"{I64.min} <= {leaf} <= {I64.max}"
        numpys = _NUMPYS.get(form.type)
        self.inputs[form.leaf] = f"{self.name(numpys)}({leaf})" if numpys else leaf

    def array_tests(self, number: int, code: str, array: Any) -> Iterator[str]:
        leaf = self.inputs[number] = f"a{number}"
        if pytorch.is_tensor(array):
            tensor = self.given[number] = f"g{number}"
            yield f"type({tensor} := {code}) is {self.name(type(array))}"
            code, array = (
                f"{self.name(pytorch.try_as_numpy)}({tensor})",
                pytorch.try_as_numpy(array),
            )
        self.arrays[number] = array
        if type(array) not in (np.ndarray, Array):
            raise _Unusual
        if array.dtype.kind == "c":
            if type(array) is Array or not array.flags.c_contiguous:
                raise _Unusual
            self.inputs[number] = f"{leaf}[..., None].view({self.name(array.real.dtype)})"
        elif array.dtype not in BY_DTYPE:
            self.inputs[number] = f"{self.name(as_input)}({leaf})"
        if type(array) is Array:
            yield f"type({leaf} := {code}) is Array and {leaf}._kind == {self.name(array._kind)}"
            yield f"(b{number} := {leaf}._memory.block) is not None and not b{number}.exported"
            yield f"is_dense({leaf}._layout) is {is_dense(array._layout)}"
        else:
            yield f"type({leaf} := {code}) is ndarray"
            tests = [f"{leaf}.dtype is {self.name(array.dtype)}", f"{leaf}.ndim == {array.ndim}"]
            tests.append(f"{leaf}.flags.c_contiguous is {array.flags.c_contiguous}")
            if not array.flags.c_contiguous:
                tests.append(f"{self.name(is_contiguous)}({leaf}) is {is_contiguous(array)}")
            if number in self.read_natively and self.inputs[number] == leaf:
                self.omitted += tests
            else:
                yield from tests

    def leaf(self, number: int) -> str:
        """As the caller passed it."""
        return self.given.get(number, f"a{number}")

    def overlap_tests(self, written: set[int]) -> Iterator[str]:
        repeats = self.arguments.repeats
        yield from (f"{self.leaf(k)} is {self.leaf(first)}" for k, first in repeats.items())
        if any(self.arguments.given[k] is not self.arguments.given[j] for k, j in repeats.items()):
            raise _Unusual
        own = {k: x for k, x in self.arrays.items() if k not in repeats}
        for k in (k for k in written if not view_of(own[k]).flags.c_contiguous):
            yield f"not {self.name(overlaps_itself)}({self.name(view_of)}(a{k}))"
        yield from (f"a{k}.flags.writeable" for k in written if type(own[k]) is np.ndarray)
        for (j, a), (k, b) in combinations(own.items(), 2):
            if type(a) is not type(b):  # A resident array that NumPy can see has been exported.
                continue
            yield f"{self.leaf(j)} is not {self.leaf(k)}"
            if written & {j, k} and type(a) is Array:
                yield f"b{j} is not b{k}"
            elif written & {j, k}:
                yield f"(a{j}.base is a{k}.base is None or not may_share_memory(a{j}, a{k}))"

    def result(self, recipe: results.Recipe, is_hosted: bool) -> str | None:
        """An expression for the commonest results."""
        match recipe:
            case results.Fixed(item):
                return self.name(item)
            case results.Given(number, is_leaf=True):
                return self.leaf(number)
            case results.Output(number, dtype) if dtype in BY_DTYPE:
                return self.export.format(f"outputs[{number}]")
            case results.Output(number, dtype):
                typed = f"{self.name(results.typed)}(outputs[{number}], {self.name(dtype)})"
                return self.export.format(typed)
            case results.Number(number, kind) if np.dtype(kind) in BY_DTYPE:
                if issubclass(kind, np.generic):
                    return self.export.format(f"outputs[{number}]{'[()]' * is_hosted}")
                return f"outputs[{number}].item()" if is_hosted else None
            case results.Either(flag, then, otherwise):
                first, second = (self.result(each, is_hosted) for each in (then, otherwise))
                return first and second and f"({first} if outputs[{flag}] else {second})"
            case results.Tree(kind, children) if kind.type is tuple:
                items = [self.result(child, is_hosted) for child in children]
                return f"({''.join(f'{item}, ' for item in items)})" if all(items) else None
        return None

    def any_result(self) -> str:
        if self.gathered:
            raise _Unusual
        leaves = "".join(f"{self.leaf(k)}, " for k in sorted(self.inputs))
        trees = "".join(f"t{k}, " for k in range(len(self.arguments.containers)))
        return f"{self.name(self.trace.finish)}(Run(({leaves}), ({trees}), inputs, outputs, {{}}))"
