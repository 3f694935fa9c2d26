"""An export as a dataset repository."""

from pathlib import Path

from vocaleval._errors import InputError
from vocaleval.evaluation.publishing.upload import Upload
from vocaleval.loaders import exports
from vocaleval.loaders.sources import inside_release


def export_upload(folder: Path, repo: str, *, public: bool) -> Upload:
    """Gather an export's own files, and no others that may lie beside them."""
    found = exports.find_export(folder) if folder.is_dir() else None
    if found is None:
        raise InputError(f"{folder} is not an export. Make one with `vocaleval data export`.")
    shards = found[1]["shards"]
    names = (name for rows in shards.values() for row in rows for name, _ in row["audio"])
    if public and (withheld := {name for name in names if name.startswith(exports.WITHHELD)}):
        raise InputError(
            f"{folder} holds {len(withheld)} recordings that their benchmark does not "
            "redistribute, so it cannot be public. Drop --public, or export without --audio-dir."
        )
    own = ("README.md", exports.MANIFEST, *(inside_release(name, str(folder)) for name in shards))
    if absent := [name for name in own if not (folder / name).is_file()]:
        raise InputError(f"{folder} lacks {absent[0]}. Export the data again.")
    files = {name: folder / name for name in own}
    return Upload(repo, "dataset", files, f"Add {found[1]['task']}", private=not public)
