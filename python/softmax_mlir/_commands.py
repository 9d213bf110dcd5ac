"""The commands that the wheel installs. Each becomes the program of its name in bin/."""

import functools
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _native


def _become(name: str) -> NoReturn:
    # Python ignores these, which the program would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(_native.__file__).with_name("bin") / name, [name, *sys.argv[1:]])


compile = functools.partial(_become, "softmax-compile")
lsp_server = functools.partial(_become, "softmax-lsp-server")
opt = functools.partial(_become, "softmax-opt")
run = functools.partial(_become, "softmax-run")
