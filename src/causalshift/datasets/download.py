"""Published data files, from a local folder or a download, checked against their hashes."""

import os
from pathlib import Path

from causalshift.base.errors import InputError


def published_files(folder: str, source: str, hashes: dict[str, str]) -> dict[str, Path]:
    """By name, the path of each file in `hashes`: in `$CAUSALSHIFT_DATA/folder`, or downloaded once from `source`."""
    import pooch

    paths, root = {}, os.environ.get("CAUSALSHIFT_DATA")
    for name, sha256 in hashes.items():
        if root and (local := Path(root, folder, name)).exists():
            if pooch.file_hash(str(local)) != sha256:
                raise InputError(f"{local} is not the published file. Replace it with {source}{name}.")
            paths[name] = local
            continue
        try:
            paths[name] = Path(pooch.retrieve(source + name, sha256, name, pooch.os_cache("causalshift")))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not download {source}{name} intact ({type(error).__name__}). Fetch {', '.join(hashes)} "
                f"from there into a folder named {folder}, and set CAUSALSHIFT_DATA to its parent."
            ) from error
    return paths
