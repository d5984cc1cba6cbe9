"""A sandbox is a list of bwrap options. It starts empty, and everything in it is named here."""

import os
import pwd
from collections.abc import Iterable, Mapping
from pathlib import Path

from longrein.config.paths import Paths

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--hostname", "longrein", "--new-session", "--die-with-parent", "--clearenv"),
)
_ETC = (
    *("alternatives", "ld.so.cache", "ssl/certs", "ssl/openssl.cnf", "localtime", "os-release"),
    *("resolv.conf", "hosts", "nsswitch.conf"),
)
_TOOLCHAINS = (".nvm/versions", ".pyenv", ".rustup", ".cargo/bin", ".local/share/uv/python")


def read_only(paths: Iterable[Path | str]) -> list[str]:
    return [word for path in paths for word in ("--ro-bind-try", str(path), str(path))]


def writable(path: Path | str, at: Path | str | None = None) -> list[str]:
    return ["--bind", str(path), str(at or path)]


class Sandboxes:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        # Some agent CLIs refuse to work as root.
        self._uid, self._gid = os.getuid() or 1000, os.getgid() or 1000
        self._user = pwd.getpwuid(os.getuid()).pw_name
        self._etc = paths.state / "etc"
        self._etc.mkdir(parents=True, exist_ok=True)
        passwd = f"{self._user}:x:{self._uid}:{self._gid}::{paths.home}:/bin/bash\n"
        (self._etc / "passwd").write_text(passwd)
        (self._etc / "group").write_text(f"{self._user}:x:{self._gid}:\n")

    def options(
        self,
        mounts: Iterable[str],
        cwd: Path | str,
        env: Mapping[str, str] | None = None,
        *,
        network: bool = False,
    ) -> list[str]:
        """The system's tools, `mounts`, and nothing else."""
        options = [*_ISOLATION, "--uid", str(self._uid), "--gid", str(self._gid)]
        options += ["--share-net"] * network
        options += read_only(["/usr", *(f"/etc/{name}" for name in _ETC)])
        for name in ("bin", "sbin", "lib", "lib64"):
            link = Path("/", name)
            options += (
                ["--symlink", os.readlink(link), str(link)]
                if link.is_symlink()
                else read_only([link])
            )
        for name in ("passwd", "group"):
            options += ["--ro-bind", str(self._etc / name), f"/etc/{name}"]
        options += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", *mounts]
        for secret in (self._paths.config.parent, self._paths.state):
            if secret.is_relative_to(cwd) and secret != Path(cwd):
                options += ["--tmpfs", str(secret)]
        variables = {
            "HOME": str(self._paths.home),
            "USER": self._user,
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "PATH": os.environ.get("PATH", os.defpath),
            **(env or {}),
        }
        for name, value in variables.items():
            options += ["--setenv", name, value]
        return [*options, "--remount-ro", "/", "--chdir", str(cwd)]

    def toolchains(self) -> list[str]:
        return read_only(self._paths.home / name for name in _TOOLCHAINS)
