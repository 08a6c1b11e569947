"""Builds a plan with TensorRT-RTX, which needs no GPU for that."""

import tensorrt_rtx_bindings as trt

logger = trt.Logger(trt.Logger.INTERNAL_ERROR)
builder = trt.Builder(logger)
network = builder.create_network()
layer = network.add_activation(network.add_input("x", trt.float32, (1, 8)), trt.ActivationType.RELU)
network.mark_output(layer.get_output(0))
plan = builder.build_serialized_network(network, builder.create_builder_config())  # here
print(type(builder).__name__, plan.nbytes > 0)
del network, layer, builder
