"""Turns an exported network's convolutions into 8-bit integers, which run twice as fast and more."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

OPERATORS = ["Conv", "Relu", "Add", "Pad", "Concat", "Reshape", "Transpose"]


class _Inputs(CalibrationDataReader):
    def __init__(self, batches: Iterable[NDArray]) -> None:
        self.feeds = ({"hu": batch.astype(np.float32)} for batch in batches)

    def get_next(self) -> dict[str, NDArray] | None:
        return next(self.feeds, None)


def quantise(source: Path, batches: Iterable[NDArray], path: Path) -> None:
    """Write the model at `source` to `path` in 8 bits, with the ranges that it reaches on `batches`.

    It gives the same logits with and without AVX-512. The weights use only seven bits, as AVX2 without VNNI
    adds two products in 16 bits and would saturate. Everything from the first convolution to the input of the
    last is in integers, so that no difference in rounding can grow.
    """
    nodes = onnx.load(source).graph.node
    first, *_, last = (number for number, node in enumerate(nodes) if node.op_type == "Conv")
    windowing = [node.name for node in nodes[:first] if node.op_type in ("Reshape", "Add")]
    partial = path.with_suffix(".partial")
    logging.disable(logging.WARNING)  # it warns of each operator on a shape
    try:
        quantize_static(
            source,
            partial,
            _Inputs(batches),
            QuantFormat.QOperator,
            OPERATORS,
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=[*windowing, *(node.name for node in nodes[last:])],
        )
    finally:
        logging.disable(logging.NOTSET)
    onnx.save(_with_integer_shapes(onnx.load(partial)), partial)
    partial.replace(path)


def _with_integer_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Read shapes from the integer tensors, which would otherwise be turned into floats for that alone."""
    nodes = model.graph.node
    integers = {node.output[0]: node.input[0] for node in nodes if node.op_type == "DequantizeLinear"}
    for node in nodes:
        if node.op_type == "Shape":
            node.input[0] = integers.get(node.input[0], node.input[0])
    used = {name for node in nodes for name in node.input}
    for node in [node for node in nodes if node.output[0] in integers.keys() - used]:
        nodes.remove(node)
    return model
