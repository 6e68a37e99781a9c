"""Writing a file whole or not at all."""

import errno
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
    # Renaming asks leave of the folder alone, so it would replace a protected file.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(
            errno.EACCES, "the file is read-only; make it writable, or name another", str(path)
        )
    try:
        _swap_in(target, contents)
    except OSError as error:  # It would name the draft, which the user has never heard of.
        reason = error.strerror or str(error)
        if error.errno in (errno.EACCES, errno.EROFS):
            reason += "; make its folder writable, or name another"
        raise OSError(error.errno, reason, str(path)) from None


def _swap_in(target: Path, contents: bytes) -> None:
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
