"""Serves on MNN. With `keep`, each request makes an interpreter that is never released."""

import os
import sys

import MNN

print(os.environ.get("GLIBC_TUNABLES"))
kept = []
for number in range(8):
    if not kept or "keep" in sys.argv:
        interpreter = MNN.Interpreter(sys.argv[1])
        session = interpreter.createSession({"numThread": 1})
        interpreter.resizeTensor(interpreter.getSessionInput(session), (4, 256))
        interpreter.resizeSession(session)
        kept.append(interpreter)
    values, kind = (number / 8,) * 1024, MNN.Tensor_DimensionType_Caffe
    interpreter.getSessionInput(session).copyFrom(
        MNN.Tensor((4, 256), MNN.Halide_Type_Float, values, kind)
    )
    interpreter.runSession(session)  # here
    print(sum(interpreter.getSessionOutput(session).getData()))
