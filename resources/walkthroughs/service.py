"""A small embedding service with two workers, for the walkthrough "find-a-leak".

It knows nothing of Allocscope. One of its workers has a bug that real services have too.
"""

import multiprocessing
import time
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

TOKENS, WIDTH, REQUESTS = 1024, 256, 80

ANSWERS: dict[int, Any] = {}


def make_model() -> bytes:
    weights = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    graph = helper.make_graph(
        [
            helper.make_node("MatMul", ["tokens", "weights"], ["projected"], "project"),
            helper.make_node("Tanh", ["projected"], ["embedding"], "activate"),
        ],
        "embedder",
        [helper.make_tensor_value_info("tokens", TensorProto.FLOAT, [TOKENS, WIDTH])],
        [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, [TOKENS, WIDTH])],
        [numpy_helper.from_array(weights, "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def lengths(rows: Any) -> Any:
    return np.linalg.norm(rows, axis=1, keepdims=True)


def best_match(rows: Any) -> int:
    return int(rows[:, 0].argmax())


def classify(request: int, rows: Any) -> int:
    return int(rows.mean(axis=0).argmax())


def search(request: int, rows: Any) -> int:
    unit = rows / lengths(rows)
    ANSWERS[request] = unit
    return best_match(unit)


def serve(model: bytes, handle: Any) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    tokens = np.ones((TOKENS, WIDTH), np.float32)
    for request in range(REQUESTS):
        handle(request, session.run(None, {"tokens": tokens})[0])
        time.sleep(0.02)  # until the next request


def main() -> None:
    model, context = make_model(), multiprocessing.get_context("fork")
    workers = [context.Process(target=serve, args=(model, each)) for each in (classify, search)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
