"""Run artifacts and scanners on a Dask cluster. Dask schedules; vyre ships, compiles and runs."""

from vyre.errors import Code, UnsupportedError, install_extra

try:
    import distributed as _distributed  # noqa: F401
except ImportError as error:
    raise UnsupportedError(
        Code.MISSING_DASK,
        f"a cluster needs Dask: {error}",
        install_extra("cluster"),
    ) from None

from vyre.cluster.connection import connect
from vyre.cluster.shipping import map, ship

__all__ = ["connect", "map", "ship"]
