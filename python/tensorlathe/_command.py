"""The commands `lathe` and `lathe-tflite-convert`."""

import contextlib
import os
import signal
import sys

from . import _keras, _native
from ._errors import Error

_OUTPUT_FLAGS = ("-o", "--output", "--output_file")


def _export_keras_files(words: list[str], cleanup: contextlib.ExitStack) -> None:
    """Puts a SavedModel in the place of each Keras file that is to be read."""
    for i, word in enumerate(words[1:], 1):
        flag = "--keras_model_file=" if word.startswith("--keras_model_file=") else ""
        path = word.removeprefix(flag)
        if words[i - 1] not in _OUTPUT_FLAGS and _keras.is_keras_file(path):
            import tempfile

            # Python must outlive these signals, to remove the folder.
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, lambda caught, _: sys.exit(128 + caught))
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="lathe-"))
            os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
            _keras.export(_keras.load(path), folder)
            words[i] = flag + folder


def main() -> int:
    words = list(sys.argv)
    with contextlib.ExitStack() as cleanup:
        try:
            _export_keras_files(words, cleanup)
        except Error as error:
            print("error:", error, file=sys.stderr)
            return 1
        if words == sys.argv:
            for number in (signal.SIGINT, signal.SIGPIPE):
                signal.signal(number, signal.SIG_DFL)
        return _native.main([os.fsencode(word) for word in words])
