import sys
import tempfile
from pathlib import Path

from benchmark import fuzzing, reading

_PARTS = {"fuzzing": fuzzing.measure, "reading": reading.measure}

with tempfile.TemporaryDirectory() as folder:
    met = [_PARTS[name](Path(folder)) for name in sys.argv[1:] or _PARTS]
sys.exit(not all(met))
