"""Real applications of the runtimes: applications.py NAME THREADS [MODEL]

It serves a few requests, from that many threads. Its peak RSS goes to stderr, in KiB.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

name, threads, model = sys.argv[1], int(sys.argv[2]), sys.argv[-1]


def minilm():
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(model, options)
    feed = {entry.name: np.ones((2, 128), np.int64) for entry in session.get_inputs()}
    return lambda: session.run(None, feed)[0].shape


def rapidocr():
    import cv2
    from rapidocr_onnxruntime import RapidOCR

    engine = RapidOCR(intra_op_num_threads=threads)
    page = np.full((736, 960, 3), 255, np.uint8)
    for row, text in enumerate(("Every resident byte", "has a name")):
        cv2.putText(page, text, (40, 120 + 150 * row), cv2.FONT_HERSHEY_SIMPLEX, 2, (0, 0, 0), 4)
    return lambda: [text for _, text, _ in engine(page)[0]]


def magika():
    from magika import Magika

    engine, content = Magika(), Path(__file__).read_bytes()
    return lambda: engine.identify_bytes(content).output.label


def piper():
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(model)
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    text = "Every resident byte has a name."
    return lambda: sum(len(part.audio_float_array) for part in voice.synthesize(text, steady))


def mnn():
    import MNN

    interpreter = MNN.Interpreter(model)
    sessions = [interpreter.createSession({"numThread": threads}) for _ in range(threads)]

    def request():
        session = sessions.pop()
        status = interpreter.runSession(session)
        sessions.append(session)
        return status

    return request


request = globals()[name]()
if threads == 1:
    print([request() for _ in range(3)])
else:
    with ThreadPoolExecutor(threads) as pool:
        print(list(pool.map(lambda _: request(), range(threads))))
print(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0], file=sys.stderr)
