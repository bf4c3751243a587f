"""Ask many questions of one long context."""

from importlib import import_module
from typing import TYPE_CHECKING

from .types.errors import ForkReduceError as ForkReduceError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ._public import *  # noqa: F403
else:
    # Pydantic AI takes a second to import, which `forkreduce --help` should not wait for.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            public = import_module("._public", __name__)
            if name == "__all__" or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
