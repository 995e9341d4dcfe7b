"""Makes our `nkilib` step aside for the vendor's, which has kernels as well as utilities."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from nki_frontend.activation import is_dropin_directory

_NAME = "nkilib"
_SOURCE_PACKAGE = "nkilib_src"


def prefer_vendor_library() -> None:
    """Put the vendor's library, if there is one, in place of the `nkilib` being imported."""
    if spec := _other_nkilib():
        assert spec.loader is not None
        module = sys.modules[_NAME] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    elif importlib.util.find_spec(_SOURCE_PACKAGE) and _source_spec(_NAME):
        sys.meta_path.insert(0, _Aliases())
        # Without our module in the way, the library can import itself under either name.
        del sys.modules[_NAME]
        importlib.import_module(_NAME)


def _other_nkilib() -> ModuleSpec | None:
    """What `import nkilib` would find without us. A bare directory of that name does not count."""
    path = [entry for entry in sys.path if not is_dropin_directory(Path(entry))]
    for finder in sys.meta_path:
        if not hasattr(finder, "find_spec"):  # Python 3.11 still tolerates the older protocol
            continue
        spec = finder.find_spec(_NAME, path if finder is PathFinder else None)
        if spec and spec.origin and not is_dropin_directory(Path(spec.origin).parent.parent):
            return spec
    return None


def _source_spec(name: str) -> ModuleSpec | None:
    return importlib.util.find_spec(f"{_SOURCE_PACKAGE}.{name}")


class _Aliases(MetaPathFinder, Loader):
    """Makes `nkilib.x` the very module `nkilib_src.nkilib.x`, so that no class exists twice."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] != _NAME or not (source := _source_spec(fullname)):
            return None
        spec = ModuleSpec(fullname, self, origin=source.origin, loader_state=source.name)
        spec.submodule_search_locations = source.submodule_search_locations
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        # Now, before a placeholder stands under the alias where a circular import would find it.
        importlib.import_module(spec.loader_state)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = sys.modules[f"{_SOURCE_PACKAGE}.{module.__name__}"]
