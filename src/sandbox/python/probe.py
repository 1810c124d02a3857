"""Says where this interpreter really is, and which folders it loads code from."""

import json
import os
import sys

if sys.version_info >= (3, 9):  # noqa: UP036 - this is the version check
    libraries = os.path.join(sys.base_prefix, "lib")
    shared = [entry.path for entry in os.scandir(libraries) if ".so" in entry.name or entry.name.endswith(".dylib")]
    paths = [*sys.path, *shared, os.path.join(sys.prefix, "pyvenv.cfg")]
    print(json.dumps({"executable": sys.executable, "paths": [path for path in paths if path]}))
