"""Shows fuzzproto's own modules the standard library of another system, which IMITATED names: darwin or win32.

Other packages still see Linux, since they would go on to import what only that system has.
"""

import builtins
import os
import re
import types

SYSTEM = os.environ["IMITATED"]
LINUX_ONLY = {
    "os": r"memfd_create|sched_(?!yield).*|SCHED_.*|pidfd_open|eventfd|unshare|setns|CLONE_.*|waitid|pipe2|splice",
    "select": r"epoll|EPOLL.*",
    "signal": r"SIGRT.*|SIGPWR|pidfd_send_signal",
    "socket": r"AF_(PACKET|NETLINK)|SO_(BINDTODEVICE|PEERCRED)|TCP_(QUICKACK|LINGER2|CORK)|SOCK_(NONBLOCK|CLOEXEC)",
    "resource": r"prlimit",
}
UNIX_ONLY = {
    "os": r"fork|killpg|pread|pwrite|sched_yield|gete?[ug]id|openpty|setsid|posix_spawnp?|sysconf|wait4|fchmod|mkfifo|"
    r"O_(NOFOLLOW|NONBLOCK|NOCTTY|CLOEXEC|DIRECTORY)|uname|ttyname",
    "select": r"poll|POLL.*",
    "signal": r"SIG(ALRM|BUS|SYS|TRAP|KILL|HUP|PIPE|STOP|USR\d|XFSZ|CHLD|TSTP|WINCH)|setitimer|ITIMER_.*|pthread_.*",
    "socket": r"AF_UNIX|send_fds|recv_fds|SO_REUSEPORT|MSG_DONTWAIT",
    "time": r"clock_gettime.*",
}
MISSING = {"iced_x86"} | ({"fcntl", "resource", "termios", "tty", "pty", "pwd", "grp"} if SYSTEM == "win32" else set())
real_import = builtins.__import__


class Imitated(types.ModuleType):
    def __init__(self, module):
        super().__init__(module.__name__)
        tables = (LINUX_ONLY, UNIX_ONLY) if SYSTEM == "win32" else (LINUX_ONLY,)
        self._module, self._hidden = module, "|".join(table.get(module.__name__, "$") for table in tables)

    def __getattr__(self, name):
        if re.fullmatch(self._hidden, name):
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")
        if (self.__name__, name) == ("sys", "platform"):
            return SYSTEM
        if (self.__name__, name) == ("platform", "libc_ver"):
            return lambda: ("", "")
        if (self.__name__, name) == ("ctypes", "CDLL"):
            raise OSError("the C library has none of Linux's calls")
        return getattr(self._module, name)

    def __setattr__(self, name, value):
        (super().__setattr__ if name.startswith("_") else self._module.__setattr__)(name, value)


def imitating_import(name, globals=None, locals=None, fromlist=(), level=0):
    is_ours = (globals or {}).get("__name__", "").startswith("fuzzproto")
    if is_ours and name in MISSING:
        raise ModuleNotFoundError(f"No module named '{name}'", name=name)
    module = real_import(name, globals, locals, fromlist, level)
    return Imitated(module) if is_ours and name in {*LINUX_ONLY, *UNIX_ONLY, "sys", "platform", "ctypes"} else module


builtins.__import__ = imitating_import
