"""Gives this process a copy of the file system whose changes go to memory, and can be dropped.

The copy is a new root folder, with an overlay for each folder beneath it. Without privileges, the kernel allows no
overlay on a folder that has further mounts in it. Such a folder is rebuilt entry by entry, as the root is.
"""

import os
import shutil
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from fuzzproto.process.sandbox import mounts
from fuzzproto.process.sandbox.markers import COMMAND_FOLDER, place_markers

_ROOT, _STAGING = Path("/"), Path("/dev")  # any folder that exists will do for the latter
_OLD, _NEW, _LAYERS = Path("/old"), Path("/new"), Path("/layers")  # while the copy is built
_PROC, _DEV, _SYS, _SHARED_MEMORY = Path("/proc"), Path("/dev"), Path("/sys"), Path("/dev/shm")
_SIZE = "size=25%"  # of the machine's memory
_LARGEST_COPY = 1 << 24
_MOST_SEARCHED, _DEEPEST_SEARCHED = 5000, 6  # folders
_NOT_SEARCHED = {_PROC, _DEV, _SYS, Path("/usr"), Path("/etc")}


class ScratchLayer:
    """The process must have one thread. Both methods raise OSError."""

    def __init__(self, kept: Sequence[str]) -> None:
        """Writes to the `kept` paths are real."""
        self._kept, self._folder = [Path(each) for each in kept], Path.cwd()
        _enter_own_namespace()
        self._real = os.open("/proc/self/ns/mnt", os.O_RDONLY)
        self._mounts = mounts.mount_points()
        # Elsewhere the kernel can copy a folder to the scratch layer only if it belongs to us.
        has_all_users = Path("/proc/self/uid_map").read_text().split() == ["0", "0", "4294967295"]
        self._options = "redirect_dir=on" if has_all_users else "userxattr"
        written = [] if has_all_users else [Path(COMMAND_FOLDER).resolve(), self._folder, *_writable_folders()]
        self._copied_early = sorted({parent for each in written for parent in (each, *each.parents)})
        self._layers = count()

    def renew(self) -> None:
        """The last copy goes with its last process."""
        mounts.enter(self._real)
        mounts.unshare(mounts.NEW_MOUNTS)
        mounts.mount("tmpfs", _STAGING, _SIZE)
        for folder in (_OLD, _NEW, _LAYERS):
            _within(_STAGING, folder).mkdir()
        mounts.pivot_root(_STAGING, _within(_STAGING, _OLD))
        mounts.mount("tmpfs", _NEW, f"mode=755,{_SIZE}")
        self._rebuild(_ROOT)
        place_markers(_NEW)  # first, or one could land in a kept folder
        for path in self._kept:
            mounts.bind(_within(_OLD, path), _within(_NEW, path))
        os.chdir(_NEW)
        mounts.pivot_root(Path(), Path())
        mounts.detach(Path())
        os.chdir(self._folder)

    def _rebuild(self, folder: Path) -> None:
        names = {each.relative_to(folder).parts[0] for each in (*self._mounts, self._folder) if folder in each.parents}
        with suppress(OSError):  # we may be allowed to pass through it, and not to list it
            names.update(entry.name for entry in _within(_OLD, folder).iterdir())
        for path in (folder / name for name in names):
            old, new = _within(_OLD, path), _within(_NEW, path)
            try:
                status = old.lstat()
            except OSError:
                continue
            if stat.S_ISLNK(status.st_mode):
                new.symlink_to(old.readlink())
            elif stat.S_ISDIR(status.st_mode):
                _make_like(new, status)
                self._cover(path)
            elif stat.S_ISREG(status.st_mode):
                _copy_file(old, new, status)

    def _cover(self, folder: Path) -> None:
        old, new = _within(_OLD, folder), _within(_NEW, folder)
        below = [each for each in self._mounts if folder in each.parents]
        if folder in (_PROC, _SYS, _DEV):
            mounts.bind(old, new, read_only=folder != _PROC)
            if folder == _DEV:
                self._guard_devices()
        elif self._overlay(folder):
            for path in (each for each in below if not any(other in each.parents for other in below)):
                self._cover_mount(path)
        elif below:
            self._rebuild(folder)
        elif os.access(old, os.X_OK):  # a file system that takes no overlay
            mounts.bind(old, new, read_only=True)

    def _cover_mount(self, path: Path) -> None:
        old, new = _within(_OLD, path), _within(_NEW, path)
        if os.path.isdir(old):  # noqa: PTH112  # pathlib's would raise for one that we may not look at
            self._cover(path)
        elif os.path.isfile(old):  # noqa: PTH113
            mounts.bind(old, new, read_only=True)

    def _guard_devices(self) -> None:
        """A device can be written although its folder is read-only, so the disks are hidden."""
        for device in _within(_NEW, _DEV).iterdir():
            if stat.S_ISBLK(device.lstat().st_mode):
                mounts.bind(_within(_OLD, _DEV / "null"), device)
        if stat.S_ISDIR(_mode_of(_within(_OLD, _SHARED_MEMORY))):
            self._cover(_SHARED_MEMORY)

    def _overlay(self, folder: Path) -> bool:
        upper, work = (_LAYERS / str(next(self._layers)) for _ in range(2))
        try:
            os.chdir(_within(_OLD, folder))  # so that its name needs no escaping
            _make_like(upper, Path().stat())
            work.mkdir()
            for path in (each.relative_to(folder) for each in self._copied_early if folder in each.parents):
                with suppress(OSError):
                    _make_like(upper / path, path.stat())
            mounts.mount(
                "overlay", _within(_NEW, folder), f"lowerdir=.,upperdir={upper},workdir={work},{self._options}"
            )
        except OSError:
            if not any(folder in each.parents for each in self._mounts) and folder in (
                *self._folder.parents,
                self._folder,
            ):
                raise  # rather than leave the target unable to write where it runs
            return False
        return True


def _enter_own_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        mounts.unshare(mounts.NEW_MOUNTS)
    except PermissionError:
        mounts.unshare(mounts.NEW_USER | mounts.NEW_MOUNTS)
        for name, content in (
            ("setgroups", "deny"),
            ("uid_map", f"{user} {user} 1"),
            ("gid_map", f"{group} {group} 1"),
        ):
            Path("/proc/self", name).write_text(content)
    mounts.make_private()


def _writable_folders() -> Iterator[Path]:
    """The outermost ones, as far as a short search goes."""
    waiting = deque([_ROOT])
    for _ in range(_MOST_SEARCHED):
        if not waiting:
            return
        for folder in _folders_in(waiting.popleft()):
            if os.access(folder, os.W_OK):
                yield folder
            elif folder not in _NOT_SEARCHED and len(folder.parts) <= _DEEPEST_SEARCHED:
                waiting.append(folder)


def _folders_in(folder: Path) -> Iterable[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
    return ()


def _within(root: Path, path: Path) -> Path:
    return root / path.relative_to(_ROOT)


def _mode_of(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_mode
    return 0


def _make_like(folder: Path, status: os.stat_result) -> None:
    folder.mkdir()
    _set_owner_and_mode(folder, status)


def _copy_file(old: Path, new: Path, status: os.stat_result) -> None:
    """A large file can only be read."""
    if status.st_size <= _LARGEST_COPY and os.access(old, os.R_OK):
        shutil.copyfile(old, new)
        _set_owner_and_mode(new, status)
    else:
        new.touch()
        mounts.bind(old, new, read_only=True)


def _set_owner_and_mode(path: Path, status: os.stat_result) -> None:
    with suppress(OSError):  # only root can
        os.chown(path, status.st_uid, status.st_gid)
    path.chmod(stat.S_IMODE(status.st_mode))
