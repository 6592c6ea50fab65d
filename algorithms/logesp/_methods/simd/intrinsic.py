"""How a Python function that builds LLVM instructions becomes one that kernels can call.

Kernels call it without its first argument, the builder.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

#: ``build`` doubles this for the entries that can use more lanes.
NATIVE_BITS = 256
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.lanes))


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """An instruction builder that knows the type of the result it is to produce."""

    result: Any

    def intrinsic(self, name: str, result: Any, *args: Any) -> Any:
        kind = ir.FunctionType(result, [arg.type for arg in args])
        return self.call(cgutils.get_or_insert_function(self.module, kind, f"llvm.{name}"), args)

    def elementwise(self, name: str, *args: Any) -> Any:
        return self.intrinsic(f"{name}.{suffix(self.result)}", self.result, *self.alike(*args))

    def broadcast(self, value: Any, kind: Any) -> Any:
        if isinstance(value.type, ir.VectorType):
            return value
        if isinstance(value.type, ir.IntType) and not isinstance(kind.element, ir.IntType):
            value = self.sitofp(value, kind.element)
        elif value.type != kind.element:
            value = (self.fptrunc if kind.element == ir.FloatType() else self.fpext)(value, kind.element)
        return self.shuffle(self.insert_element(kind(None), value, I32(0)), [0] * kind.count)

    def alike(self, *values: Any) -> list[Any]:
        kind = next(value.type for value in values if isinstance(value.type, ir.VectorType))
        return [self.broadcast(value, kind) for value in values]

    def shuffle(self, value: Any, order: list[int]) -> Any:
        """Lanes of ``value`` in this order; an index past its last lane gives 0."""
        return self.shuffle_vector(value, value.type(None), ir.VectorType(I32, len(order))(order))

    def as_integers(self, value: Any) -> Any:
        return self.bitcast(value, ir.VectorType(ir.IntType(bit_width(value.type)), value.type.count))

    def at(self, pointer: Any, index: Any, kind: Any) -> Any:
        return self.bitcast(self.gep(pointer, [index]), kind.as_pointer())

    def mask_bits(self, mask: Any) -> Any:
        return self.zext(self.bitcast(mask, ir.IntType(mask.type.count)), I64)

    def lanes_before(self, stop: Any, kind: Any) -> Any:
        counts = ir.VectorType(I32, kind.count)
        return self.icmp_signed("<", *self.alike(counts(list(range(kind.count))), self.trunc(stop, I32)))

    def reduce(self, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the lanes pairwise, four at a time first if their number is no power of two."""
        while (lanes := value.type.count) > 1:
            part = lanes // 2 if lanes.bit_count() == 1 else 4
            value, *rest = (self.shuffle(value, list(range(i, i + part))) for i in range(0, lanes, part))
            for other in rest:
                value = combine(value, other)
        return self.extract_element(value, I32(0))

    def set_lanes(self, mask: Any, parts: int) -> Any:
        """Look up the numbers of the mask's set lanes, each split in ``parts``, packed to the front."""
        lanes = mask.type.count
        row = ir.VectorType(I8, lanes * parts)
        name = f"logesp_set_lanes_{lanes}_{parts}"
        if name not in self.module.globals:
            rows = []
            for pattern in range(2**lanes):
                chosen = [i for i in range(row.count) if pattern >> (i // parts) & 1]
                rows.append(row(chosen + [0] * (row.count - len(chosen))))
            cgutils.global_constant(self.module, name, ir.ArrayType(row, len(rows))(rows))
        entry = self.load(self.gep(self.module.globals[name], [I64(0), self.mask_bits(mask)]))
        return self.zext(entry, ir.VectorType(I32, row.count))


def bit_width(kind: Any) -> int:
    return 32 if getattr(kind, "element", kind) == ir.FloatType() else 64


def suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def define(key: Any, result: Callable[..., Any], emit: Callable[..., Any], *patterns: Any) -> None:
    """Teach Numba to type calls of ``key`` by ``result`` and to compile them by ``emit``."""

    def generic(self: Any, args: Any, keywords: Any) -> Any:
        kind = result(*args)
        return None if kind is None else signature(kind, *args)

    def lower(context: Any, builder: Any, call: Any, args: Any) -> Any:
        ours = Builder(builder.block)
        ours.result = context.get_value_type(call.return_type)
        if args and isinstance(call.args[0], types.Array):
            args = [context.make_array(call.args[0])(context, builder, args[0]).data]
        value = emit(ours, *args)
        builder.position_at_end(ours.block)
        return context.get_dummy_value() if value is None else value

    members = {"key": staticmethod(key), "generic": generic, "prefer_literal": True}
    infer_global(key, types.Function(type("Template", (AbstractTemplate,), members)))
    for pattern in patterns:
        lower_builtin(key, *pattern)(lower)


def returns(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(emit: Callable[..., Any]) -> Callable[..., Any]:
        define(emit, result, emit, [types.VarArg(types.Any)])
        return emit

    return register


def same(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def mask_of(*kinds: Any) -> Any:
    return same(*kinds) and VectorType(types.boolean, same(*kinds).lanes)


def always(kind: Any) -> Callable[..., Any]:
    return lambda *kinds: kind
