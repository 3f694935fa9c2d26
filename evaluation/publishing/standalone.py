"""A metric's script with the modules that it needs, rewritten to load without the package.

``evaluate`` downloads only files that lie beside the script, and that the script itself imports
relatively. It keeps each script's files in a package of their own, so copies never meet.
"""

import ast
from pathlib import Path

import vocaleval

_ROOT = Path(vocaleval.__path__[0]).parent

_SHARED_ERRORS = """

try:  # Where the package is installed, `except vocaleval.InputError` catches this copy's errors.
    from vocaleval import InputError, RunError
except ImportError:
    pass
"""


def standalone_metric(name: str) -> dict[str, bytes]:
    """Return ``<name>.py`` and a flat copy of every module that it imports, by file name."""
    script, pending = _rewritten(f"vocaleval.metrics.{name}.{name}")
    copies: dict[str, str] = {}
    while pending:
        if (module := pending.pop()) not in copies:
            copies[module], imported = _rewritten(module)
            pending |= imported
    copies["vocaleval._errors"] += _SHARED_ERRORS
    script += (
        "\n\n# evaluate downloads the files that are named here, and follows no other import.\n"
    )
    script += "".join(f"from .{_flat(module)} import __name__ as _\n" for module in sorted(copies))
    files = {name: script} | {_flat(module): copies[module] for module in sorted(copies)}
    return {f"{stem}.py": text.encode() for stem, text in files.items()}


def _rewritten(module: str) -> tuple[str, set[str]]:
    """Return a module's source with our imports made relative, and the modules that they name."""
    path = _source(module)
    assert path, module
    text = path.read_text("utf-8")
    lines, imported = text.split("\n"), set()
    imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    for node in sorted(imports, key=lambda node: node.lineno, reverse=True):
        if not node.module or node.module.partition(".")[0] != "vocaleval":
            continue
        statements, attributes = [], []
        for alias in node.names:
            if _source(submodule := f"{node.module}.{alias.name}"):
                statements.append(
                    f"from . import {_flat(submodule)} as {alias.asname or alias.name}"
                )
                imported.add(submodule)
            else:
                attributes.append(ast.unparse(alias))
        if attributes:
            statements.append(f"from .{_flat(node.module)} import {', '.join(attributes)}")
            imported.add(node.module)
        lines[node.lineno - 1 : node.end_lineno] = [" " * node.col_offset + s for s in statements]
    header = f"# Generated from {module} of vocaleval {vocaleval.__version__}. Do not edit."
    return "\n".join([header, *lines]), imported


def _source(module: str) -> Path | None:
    place = _ROOT.joinpath(*module.split("."))
    for path in (place.with_suffix(".py"), place / "__init__.py"):
        # A file system that ignores case would take the class Claims for the module claims.
        if path.is_file() and place.name in {entry.stem for entry in place.parent.iterdir()}:
            return path
    return None


def _flat(module: str) -> str:
    return module.replace(".", "_")
