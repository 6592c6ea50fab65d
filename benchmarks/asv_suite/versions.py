"""The versions that were measured, kept as parameters: asv itself records only those that it pinned."""

from logesp_verify.support import machine

_HERE = machine.describe()
_VERSIONS = {"python": _HERE["python"], **_HERE["versions"]}


class Versions:
    version = "1"
    unit = "installed"
    param_names = ("package",)
    params = ([f"{name} {version}" for name, version in _VERSIONS.items()],)

    def track_installed(self, package: str) -> float:
        return 1.0
