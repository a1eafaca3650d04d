"""The script that the job's own interpreter runs. It loads the probe by location, exposing nothing beside it."""

import importlib.util
import os
import sys


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    if "crosswarp_probe" not in sys.modules:
        spec = importlib.util.spec_from_file_location("crosswarp_probe", os.path.join(here, "__init__.py"))
        assert spec is not None and spec.loader is not None
        sys.modules["crosswarp_probe"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["crosswarp_probe"])
    sys.exit(importlib.import_module("crosswarp_probe." + sys.argv[1]).main(*sys.argv[2:]))


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("Crosswarp needs Python 3.9 or later in a job, and this is " + sys.version.split()[0] + ".")
    main()
