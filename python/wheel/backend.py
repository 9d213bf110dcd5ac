"""The build backend: scikit-build-core, and then auditwheel.

auditwheel finds the manylinux tag, and copies in the shared libraries that the tag does not
promise, under names that clash with no other package's.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (the other hooks)


def build_wheel(
    wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, build.build_wheel(folder, config_settings, metadata_directory))
        repaired = Path(folder, "repaired")
        # patchelf lies there, also if the environment has not been activated.
        path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", plain, "--wheel-dir", repaired],
            env=os.environ | {"PATH": path},
            check=True,
        )
        (wheel,) = repaired.iterdir()
        shutil.move(wheel, Path(wheel_directory, wheel.name))
        return wheel.name
