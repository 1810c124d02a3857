"""Loads the runner's modules from the first line of stdin, so that nothing is written to disk."""

import json
import sys
import types

greeting = json.loads(sys.stdin.buffer.readline())
for name, source in greeting["modules"]:
    sys.modules[name] = types.ModuleType(name)
    exec(compile(source, f"<callscope {name}>", "exec"), vars(sys.modules[name]))
# A program's own `import sets` must not find ours.
loaded = {name: sys.modules.pop(name) for name, _ in greeting["modules"]}
loaded["runner"].main(greeting["setup"])
