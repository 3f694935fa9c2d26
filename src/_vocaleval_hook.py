"""Make ``evaluate.load`` find vocaleval's metrics by name.

``evaluate`` has no plug-in mechanism, so this wraps the function that turns a name into a
module. ``vocaleval.pth`` runs it at every interpreter start. It therefore lives outside the
package, imports only what is loaded already, and does nothing until ``evaluate`` is imported.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any

_TARGET = "evaluate.loading"


def install() -> None:
    """Wrap ``evaluate`` now if it is imported, and otherwise as soon as it is."""
    if os.environ.get("VOCALEVAL_NO_EVALUATE_HOOK", "") not in ("", "0"):
        return
    if _TARGET in sys.modules:
        _wrap(sys.modules[_TARGET])
    elif _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _packaged_script(name: object) -> str | None:
    """Return the script of our metric of that name, or None for any other name."""
    if not isinstance(name, str) or not name.isidentifier() or not name.startswith("vocal"):
        return None
    if os.path.isfile(os.path.join(name, f"{name}.py")):
        return None  # A module in the working directory comes first, as it always does.
    package = os.path.join(os.path.dirname(os.path.abspath(__file__)), "vocaleval")
    script = os.path.join(package, "metrics", name, f"{name}.py")
    return script if os.path.isfile(script) else None


def _wrap(loading: "Any") -> None:
    original = getattr(loading, "evaluation_module_factory", None)
    if original is None or hasattr(original, "_vocaleval"):
        return

    import functools

    @functools.wraps(original)
    def factory(path: object, *args: object, **kwargs: object) -> object:
        return original(_packaged_script(path) or path, *args, **kwargs)

    factory.__dict__["_vocaleval"] = True
    loading.evaluation_module_factory = factory


class _Loader:
    """Runs a module through its own loader, then wraps it."""

    def __init__(self, inner: "Any") -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._inner, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._inner
        self._inner.exec_module(module)
        _wrap(module)


class _Finder:
    """Watches for one import, and leaves finding it to the finders that follow."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != _TARGET:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


_FINDER = _Finder()
