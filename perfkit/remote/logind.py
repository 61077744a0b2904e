"""Whether systemd-logind will kill a detached run when its user logs out."""

import logging
import os
import pwd
import re
import subprocess
from pathlib import Path

from perfkit import programs

_log = logging.getLogger(__name__)
_CONFIG_FOLDERS = ("usr/lib/systemd", "usr/local/lib/systemd", "run/systemd", "etc/systemd")  # weakest first
_SETTINGS = ("KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers")


def logout_warning(root: Path = Path("/"), user: str | None = None) -> str | None:
    if not (root / "run/systemd/seats").is_dir():  # logind makes it
        return None
    user = user or _user()
    settings = _configured(root)
    excluded = settings.get("KillExcludeUsers") or ["root"]
    if user in excluded:
        return None
    if only := settings.get("KillOnlyUsers"):
        kills = user in only
    elif switch := settings.get("KillUserProcesses"):
        kills = switch[-1].lower() in ("1", "yes", "y", "true", "t", "on")
    else:
        kills = _kills_by_default()
    if not kills:
        return None
    return (
        "logind kills this user's processes at logout (KillUserProcesses), and would end this run with them. "
        f"Stay logged in, or add KillExcludeUsers={user} to /etc/systemd/logind.conf and restart logind."
    )


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def _configured(root: Path) -> dict[str, list[str]]:
    folders = [root / name for name in _CONFIG_FOLDERS]
    main = [path for folder in folders if (path := folder / "logind.conf").exists()][-1:]
    drop_ins = {path.name: path for folder in folders for path in folder.glob("logind.conf.d/*.conf")}
    settings: dict[str, list[str]] = {}
    for path in (*main, *(drop_ins[name] for name in sorted(drop_ins))):
        try:
            text = path.read_text(errors="replace")
        except OSError as error:
            _log.warning("Cannot read %s (%s), so a logout might end this run.", path, error.strerror)
            continue
        for name, value in re.findall(rf"(?m)^[ \t]*({'|'.join(_SETTINGS)})[ \t]*=(.*)$", text):
            settings[name] = [*settings.get(name, []), *value.split()] if value.strip() else []
    return settings


def _kills_by_default() -> bool:
    """Each distribution compiles in its own default, so logind itself must be asked."""
    name = "org.freedesktop.login1"
    question = ["busctl", "get-property", name, "/org/freedesktop/login1", f"{name}.Manager", _SETTINGS[0]]
    try:
        return b"true" in programs.run(question, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
