"""Finding the docstrings that have examples."""

from support import ROOT

_PACKAGE = ROOT / "src/vocaleval"


def modules_with_examples(*folders):
    """Name the modules, in these folders of the package, that have an example."""
    paths = (path for folder in folders for path in (_PACKAGE / folder).rglob("*.py"))
    found = (path.relative_to(_PACKAGE.parent) for path in paths if ">>>" in path.read_text())
    return sorted(".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in found)
