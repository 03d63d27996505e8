import sys
import tempfile
from pathlib import Path

from benchmark import campaigns, coverage, depth, fuzzing, growth, policies, reading, release, scaling, serving, solving

_PARTS = {
    part.__name__.rpartition(".")[2]: part.measure
    for part in (campaigns, coverage, depth, fuzzing, growth, policies, reading, release, scaling, serving, solving)
}

with tempfile.TemporaryDirectory() as folder:
    met = [_PARTS[name](Path(folder)) for name in sys.argv[1:] or _PARTS]
sys.exit(not all(met))
