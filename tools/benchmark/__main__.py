import sys
import tempfile
from pathlib import Path

from benchmark import fuzzing, growth, reading, serving

_PARTS = {"fuzzing": fuzzing.measure, "growth": growth.measure, "reading": reading.measure, "serving": serving.measure}

with tempfile.TemporaryDirectory() as folder:
    met = [_PARTS[name](Path(folder)) for name in sys.argv[1:] or _PARTS]
sys.exit(not all(met))
