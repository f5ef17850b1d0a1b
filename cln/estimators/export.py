"""A fitted MLP estimator as an ONNX graph, scaling and averaging included."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cln._text import listed
from cln.models.network import Network
from cln.networks.activations import ACTIVATIONS
from cln.networks.activations.softplus import softplus_tail
from cln.networks.mlp import MLP
from cln.storage.atomic import PathLike, replacing

try:
    from onnx import TensorProto, helper, numpy_helper
    from onnx.reference import ReferenceEvaluator
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("ONNX export needs the onnx package: pip install 'cln[onnx]'", name="onnx") from error

_OPSET = 17
_IR_VERSION = 8
_PROBES = 1000
_MAX_FLOAT32_ERROR = 1e-3  # of a target's standard deviation, or in a probability


def check_numeric(text_columns: list[Any]) -> None:
    if text_columns:
        raise ValueError(f"ONNX export needs numeric inputs, and these are text: {listed(map(repr, text_columns))}")


def to_onnx(estimator: Any, path: PathLike | None, dtype: DTypeLike) -> Any:
    columns = estimator.columns_
    check_numeric([columns.names[j] for j in columns.categories])
    if not all(isinstance(network.architecture, MLP) for network in estimator.networks_):
        raise ValueError("ONNX export is for MLP estimators, not RBF ones")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float64 or float32, not {np.dtype(dtype)}")
    with np.errstate(all="ignore"):  # whatever leaves the range of float32 shows in the check
        model = _model(estimator, np.dtype(dtype))
        if np.dtype(dtype) == np.float32:
            _check_precision(estimator, model)
    if path is not None:
        with replacing(path) as aside:
            aside.write_bytes(model.SerializeToString())
    return model


def _check_precision(estimator: Any, model: Any) -> None:
    """Refuse a float32 graph that strays from the estimator on inputs of the data's offset and spread."""
    columns = estimator.columns_
    shift, scale = (part[: len(columns.names)] for part in estimator.input_scaling_)
    X = shift + scale * np.random.default_rng(0).standard_normal((_PROBES, len(shift)))
    knees = estimator.input_knees_[: len(shift)]
    X[:, knees > 0.0] = knees[knees > 0.0] * np.sinh(X[:, knees > 0.0])
    inputs = estimator._encode(X)
    expected = np.mean([network.predict(inputs) for network in estimator.networks_], axis=0)
    found = ReferenceEvaluator(model).run(None, {"X": X.astype(np.float32)})[-1][:, -expected.shape[1] :]
    error = (
        np.abs(estimator._encoding.encode_targets(found.astype(np.float64)) - expected).max()
        if np.isfinite(found).all()
        else np.inf
    )
    if error <= _MAX_FLOAT32_ERROR:
        return
    names = [*(f"column {name!r}" for name in columns.names), *["the target"] * expected.shape[1]]
    shift, scale = np.hstack([[shift, scale], estimator.output_scaling_])
    sizes = (np.abs(shift) + scale).astype(np.float32)
    worst = np.argmax(np.nan_to_num(np.spacing(sizes) / scale, nan=np.inf))
    raise ValueError(
        f"float32 is too coarse for this model, whose outputs it would change by {error:.2g} of their scale; most of "
        f"all for {names[worst]}, at {shift[worst]:.3g} +- {scale[worst]:.2g}: export in float64, or fit again with "
        "that centred and scaled"
    )


def _model(estimator: Any, dtype: np.dtype) -> Any:
    columns = estimator.columns_
    graph = _Graph(dtype)
    inputs = _inputs(graph, estimator)
    total = graph.node("Sum", *(_network(graph, network, inputs) for network in estimator.networks_))
    mean = graph.node("Div", total, len(estimator.networks_))
    if hasattr(estimator, "classes_"):
        _classes(graph, estimator, mean)
    else:
        shift, scale = estimator.output_scaling_
        prediction = graph.node("Add", graph.node("Mul", mean, scale), shift)
        if estimator.log_targets_.any():
            exponent = graph.node("Min", prediction, np.log(np.finfo(graph.dtype).max) - 1.0)
            prediction = graph.node(
                "Where", graph.constant(estimator.log_targets_, bool), graph.node("Exp", exponent), prediction
            )
        architecture = estimator.networks_[0].architecture
        if architecture.output_range is not None:
            low, high = _rounded_inward(estimator._encoding.decode(architecture.limits().T), graph.dtype)
            prediction = graph.node("Min", graph.node("Max", prediction, low), high)
        graph.output("prediction", prediction, graph.real, [None, len(scale)])
    model = graph.model(len(columns.names))
    helper.set_model_props(model, {f"feature {j}": str(name) for j, name in enumerate(columns.names)})
    return model


class _Graph:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.real = helper.np_dtype_to_tensor_dtype(dtype)
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._outputs: list[Any] = []

    def constant(self, value: Any, dtype: DTypeLike) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant{len(self._constants)}"))
        return self._constants[-1].name

    def node(self, kind: str, *operands: Any, **attributes: Any) -> str:
        """Add an operator and name its result. An operand is such a name, or real numbers."""
        names = [each if isinstance(each, str) else self.constant(each, self.dtype) for each in operands]
        result = f"{kind}{len(self._nodes)}"
        # Some runtimes name the nodes that they fuse after the old ones, and refuse two of one name.
        self._nodes.append(helper.make_node(kind, names, [result], f"to_{result}", **attributes))
        return result

    def output(self, name: str, value: str, element: int, shape: list[int | None]) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name], f"to_{name}"))
        self._outputs.append(helper.make_tensor_value_info(name, element, shape))

    def model(self, n_features: int) -> Any:
        inputs = [helper.make_tensor_value_info("X", self.real, [None, n_features])]
        graph = helper.make_graph(self._nodes, "cln", inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, producer_name="cln", opset_imports=opsets, ir_version=_IR_VERSION)


def _inputs(graph: _Graph, estimator: Any) -> str:
    X = "X"
    shift, scale = estimator.input_scaling_
    codes = estimator.columns_.codes
    for place in range(max(map(len, codes.values()), default=0)):
        each = np.full(len(estimator.columns_.names), np.nan)  # which nothing equals
        for j, values in codes.items():
            each[j] = values[place % len(values)]
        is_code = graph.node("And", graph.node("LessOrEqual", X, each), graph.node("GreaterOrEqual", X, each))
        X = graph.node("Where", is_code, np.nan, X)
    if estimator.columns_.with_missing:
        incomplete = graph.node("Gather", X, graph.constant(estimator.columns_.with_missing, np.int64), axis=1)
        X = graph.node("Concat", X, graph.node("Cast", graph.node("IsNaN", incomplete), to=graph.real), axis=1)
    knees = estimator.input_knees_
    if knees.any():  # asinh, spelt out, since onnxruntime has none in float64
        size = graph.node("Abs", graph.node("Div", X, np.where(knees > 0.0, knees, 1.0)))
        root = graph.node("Sqrt", graph.node("Add", graph.node("Mul", size, size), 1.0))
        logarithm = graph.node("Log", graph.node("Add", size, root))
        signed = graph.node("Where", graph.node("Less", X, 0.0), graph.node("Neg", logarithm), logarithm)
        X = graph.node("Where", graph.constant(knees > 0.0, bool), signed, X)
    scaled = graph.node("Div", graph.node("Sub", X, shift), scale)
    return graph.node("Where", graph.node("IsNaN", scaled), 0.0, scaled)


def _network(graph: _Graph, network: Network, values: str) -> str:
    mlp = network.architecture
    assert isinstance(mlp, MLP)
    matrices = mlp.split(network.weights.copy())
    # Here every pre-activation is measured from zero. Adding a far limit later, in float32, would lose all digits.
    is_one_sided = np.isfinite(mlp.limits()).sum(axis=1) == 1
    matrices[-1][:, 0] += np.nan_to_num(mlp.limits(), posinf=0.0, neginf=0.0).sum(axis=1, where=is_one_sided[:, None])
    for depth, matrix in enumerate(matrices):
        if depth:
            values = ACTIVATIONS[mlp.activation].onnx(graph.node, values)
        values = graph.node("Gemm", values, matrix[:, 1:], matrix[:, 0], transB=1)
    if mlp.output == "softmax":
        return graph.node("Softmax", values, axis=1)
    if np.isinf(mlp.limits()).all():
        return values
    outputs = []
    for k, ((low, high), is_logistic) in enumerate(zip(mlp.limits(), mlp.logistic_outputs(), strict=True)):
        z = graph.node("Gather", values, graph.constant([k], np.int64), axis=1)
        if is_logistic:
            outputs.append(graph.node("Add", graph.node("Mul", graph.node("Sigmoid", z), high - low), low))
        else:
            outputs.append(_softly_clipped(graph, z, low, high))
    return graph.node("Concat", *outputs, axis=1)


def _softly_clipped(graph: _Graph, z: str, low: float, high: float) -> str:
    """As in `cln.networks.links`: z clipped, with the corner at each limit rounded by softplus."""
    low, high = _within_range(np.array([low, high]), graph.dtype)
    result = graph.node("Min", graph.node("Max", z, low), high)
    for limit, inward in ((low, "Add"), (high, "Sub")):
        if np.isfinite(limit):
            result = graph.node(inward, result, softplus_tail(graph.node, graph.node("Sub", z, limit)))
    return result


def _within_range(limits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A limit beyond every number of the type is no limit."""
    return np.where(np.abs(limits) > np.finfo(dtype).max, np.copysign(np.inf, limits), limits)


def _rounded_inward(limits: np.ndarray, dtype: np.dtype) -> np.ndarray:
    limits = _within_range(limits, dtype)
    rounded = limits.astype(dtype)
    outside = np.array([rounded[0] < limits[0], rounded[1] > limits[1]])
    return np.where(outside, np.nextafter(rounded, rounded[::-1]), rounded)


def _classes(graph: _Graph, estimator: Any, probabilities: str) -> None:
    classes = estimator.classes_
    if estimator.multilabel_:
        chosen = graph.node("Cast", graph.node("Greater", probabilities, 0.5), to=TensorProto.INT64)
        graph.output("label", chosen, TensorProto.INT64, [None, len(classes)])
    else:
        if len(classes) == 2:
            probabilities = graph.node("Concat", graph.node("Sub", 1.0, probabilities), probabilities, axis=1)
        labels = classes.astype(object) if classes.dtype.kind in "SU" else classes
        place = graph.node("ArgMax", probabilities, axis=1, keepdims=0)
        chosen = graph.node("Gather", graph.constant(labels, labels.dtype), place)
        graph.output("label", chosen, helper.np_dtype_to_tensor_dtype(labels.dtype), [None])
    graph.output("probabilities", probabilities, graph.real, [None, len(classes)])
