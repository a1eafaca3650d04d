"""Unpacking a source snapshot so that nothing lands outside its folder."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath

from crosswarp_agent.workspace.steps import PreparationError

MAX_SOURCE_BYTES = 256 * 1024 * 1024
MAX_SOURCE_FILES = 200_000


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    links: list[tuple[Path, str]] = []
    size = 0
    try:
        with tarfile.open(archive) as members:
            for count, member in enumerate(members, 1):
                name, size = PurePosixPath(member.name), size + member.size
                if name.is_absolute() or ".." in name.parts:
                    raise PreparationError(f'The snapshot holds "{name}", which is outside its folder.')
                if size > MAX_SOURCE_BYTES or count > MAX_SOURCE_FILES:
                    raise PreparationError("The snapshot unpacks to more than the limit for a source.")
                path = folder / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if member.issym():
                    links.append((path, member.linkname))
                elif member.isfile() and (content := members.extractfile(member)):
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
                    path.chmod(0o755 if member.mode & 0o100 else 0o644)
        # Every folder exists by now, so no link can take a folder's place and lead a later write astray.
        for path, target in links:
            path.symlink_to(target)
    except (tarfile.TarError, EOFError, FileExistsError) as error:
        raise PreparationError(f"The snapshot cannot be unpacked: {error}") from None
