"""Follows a page of the manual in the current folder, in one process: `python run_examples.py PAGE`.

A block that starts with a comment naming a file is saved. The others are run.
"""

import re
import runpy
import shlex
import sys
from pathlib import Path

sys.path[0] = ""  # as `python -m` does
for language, block in re.findall(r"```(\w*)\n(.*?)```", Path(sys.argv[1]).read_text(), re.DOTALL):
    if named := re.match(r"# (\S+\.\w+)\n", block):
        Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(named[1]).write_text(block[named.end() :])
    elif language == "python":
        exec(block, {})
    else:
        for line in block.splitlines():
            _, _, module, *sys.argv[1:] = shlex.split(line)
            runpy.run_module(module, run_name="__main__")
