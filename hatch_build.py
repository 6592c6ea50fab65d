"""The build hook that compiles the CPU kernels, for a wheel or in place for an editable install."""

import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).with_name("algorithms")))

from logesp._methods.simd import build, library


class CompileKernels(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if build.own_compiler() else ["ziglang>=0.14"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        file = library.current()
        if version != "editable":
            # The library knows nothing of Python, so one wheel serves every version.
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            if sys.platform == "darwin":  # Python may serve both kinds of Mac, but the library does not.
                oldest = os.environ.get("MACOSX_DEPLOYMENT_TARGET", platform.mac_ver()[0]).split(".")
                system = f"macosx_{oldest[0]}_{oldest[1] if oldest[0] == '10' else 0}_{platform.machine()}"
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
            build_data["force_include"][str(file)] = f"logesp/_methods/simd/{file.name}"
