"""Remove or rename declared shapes that make a runtime reuse a buffer wrongly."""

from collections.abc import Mapping

from onnx import ModelProto

from ortmatrix.model.graph import all_graphs
from ortmatrix.tools.fix.rewrites.changes import Step
from ortmatrix.wording import count


def drop_shape_hints(model: ModelProto) -> list[Step]:
    """Drop the declared shapes of intermediate values (value_info).

    Types stay: onnx cannot infer them past an operator that it lacks.
    """
    hints = [value.type.tensor_type for graph in all_graphs(model) for value in graph.value_info]
    shaped = [hint for hint in hints if hint.HasField("shape")]
    for hint in shaped:
        hint.ClearField("shape")
    step = f"Dropped the shape hints of {count(len(shaped), 'inner value')}; no result needs them."
    return [Step(step)] if shaped else []


def rename_shared_axes(model: ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> list[Step]:
    """Rename each symbolic dimension that is used for two different sizes.

    `shapes` has the inputs and outputs of one run. The first size seen keeps the old name.
    """
    names: dict[str, dict[int, str]] = {}
    steps = []
    for value in (*model.graph.input, *model.graph.output):
        axes = zip(value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False)
        for axis, size in ((axis, size) for axis, size in axes if axis.dim_param):
            by_size = names.setdefault(axis.dim_param, {size: axis.dim_param})
            own = by_size.setdefault(size, f"{axis.dim_param}_of_{value.name}")
            if own != axis.dim_param:
                steps.append(
                    f"Renamed the axis '{axis.dim_param}' of '{value.name}' to '{own}': the name "
                    "stood for two sizes."
                )
                axis.dim_param = own
    return list(map(Step, steps))
