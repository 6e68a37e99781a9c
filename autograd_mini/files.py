"""Writing a file whole or not at all."""

import os
import shutil
from pathlib import Path

AnyPath = str | os.PathLike[str]


def replace(path: AnyPath, contents: bytes) -> None:
    """After a full disk or a kill, the path holds either its old contents or the new."""
    target = Path(path).expanduser().resolve()  # Through a link, so that the link stays one.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: make the folder {target.parent} first")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device; name a file")
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
