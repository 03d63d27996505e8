"""Says why this machine does not let us make namespaces, and what the user can do about that."""

from pathlib import Path

# Each setting of the kernel, with the value that forbids them, what is behind that, and the value that allows them.
_SETTINGS = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "AppArmor forbids them, as on Ubuntu 24.04", "0"),
    ("kernel.unprivileged_userns_clone", "0", "The kernel allows them only to root", "1"),
    ("user.max_user_namespaces", "0", "The kernel allows none", "1000"),
)


def namespace_remedy(root: Path = Path("/")) -> str:
    """One sentence without its full stop."""
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        options = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined"
        return f"A container's default profile forbids user namespaces; start it with {options}"
    for name, forbidding, cause, allowing in _SETTINGS:
        setting = root / "proc/sys" / name.replace(".", "/")
        if setting.is_file() and setting.read_text().strip() == forbidding:
            return f"It needs user namespaces. {cause}; allow them with 'sudo sysctl -w {name}={allowing}'"
    return "It needs root, or unprivileged user namespaces"
