"""Arrays on a mesh with Explicit axes, where every reshape must be told its sharding.

A call is made with those axes set to Auto, so that the compiler chooses. Its results are sharded as the
scores are.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import jax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from logesp._backends.axes import Axes
from logesp._backends.base import Form
from logesp._problem import Array


def mesh_of(scores: Array) -> Any:
    mesh = jax.sharding.get_abstract_mesh()
    return jax.typeof(scores).sharding.mesh if mesh.empty else mesh


def call(function: Callable[..., Any], scores: Array, others: Any, axis: Any, form: Form) -> Any:
    """``function(scores, *others)``: a value of that form, or a value and a gradient."""
    mesh = mesh_of(scores)
    auto = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))

    def unconstrained(each: Any) -> Any:
        return jax.sharding.reshard(each, PartitionSpec()) if isinstance(each, jax.Array) else each

    def sharded(result: Array, form: Form) -> Array:
        names = _spec_of_result(scores, axis, form)
        # Broadcasting adds axes in front.
        spec = PartitionSpec(*[None] * (result.ndim - len(names)), *names)
        return jax.sharding.reshard(result, NamedSharding(mesh, spec))

    is_eager = jax.sharding.get_abstract_mesh().empty and not isinstance(scores, jax.core.Tracer)
    with jax.set_mesh(scores.sharding.mesh) if is_eager else nullcontext():
        with jax.sharding.use_abstract_mesh(auto):
            results = function(*jax.tree.map(unconstrained, (scores, *others)))
        if isinstance(results, tuple):
            return sharded(results[0], form), sharded(results[1], "scores")
        return sharded(results, form)


def _spec_of_result(scores: Array, axis: Any, form: Form) -> list[Any]:
    spec, classes = jax.typeof(scores).sharding.spec, Axes.of(axis, scores.shape).places
    by_axis = dict(enumerate(spec, -scores.ndim))
    if form == "scores":
        return list(by_axis.values())
    if form == "kept":
        return [None if place in classes else names for place, names in by_axis.items()]
    batch = [names for place, names in by_axis.items() if place not in classes]
    return batch if form == "rows" else [*batch, None, None]
