"""What the suite takes from examples/cloth.py."""

import runpy

from benchmarks.probes import ROOT

_NAMES = runpy.run_path(str(ROOT / "examples" / "cloth.py"))

DAMPING, DRAG, DT, GRAVITY = (_NAMES[name] for name in ("DAMPING", "DRAG", "DT", "GRAVITY"))
advance, flat = _NAMES["advance"], _NAMES["flat"]
