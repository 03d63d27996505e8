import sys
import tempfile
from importlib import import_module
from pathlib import Path

_PARTS = (
    "campaigns checks coverage depth fuzzing growth handshakes policies reading release "
    "scaling serving solving stateful"
)

with tempfile.TemporaryDirectory() as folder:
    met = [import_module(f"benchmark.{name}").measure(Path(folder)) for name in sys.argv[1:] or _PARTS.split()]
sys.exit(not all(met))
