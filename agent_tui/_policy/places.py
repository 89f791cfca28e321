"""The places that hold none of the user's work: temp files, toolchains, libraries and dependencies."""

import os
import re
from functools import lru_cache
from pathlib import Path

from agent_tui._protocol.generated import SESSION_TEMP, generated
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import Folder, real
from agent_tui._system.temp import TMP

_SYSTEM = (
    "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include "
    "/usr/share /usr/local/bin /usr/local/lib /usr/local/include /usr/local/share /usr/local/go /usr/local/Cellar "
    "/opt/homebrew/Cellar /opt/homebrew/lib /opt/homebrew/include /nix/store /Library/Developer /Library/Java "
    "/Applications/Xcode.app /etc/os-release /proc/cpuinfo /proc/meminfo"
).split()
# Not the whole of ~/.cache or ~/.cargo, which also hold tokens and a browser's pages.
_IN_HOME = (
    ".cargo/registry .cargo/git/checkouts .cargo/bin .rustup/toolchains go/pkg/mod go/bin sdk .m2/repository "
    ".gradle/caches .gradle/wrapper .gradle/jdks .ivy2/cache .sdkman/candidates .nuget/packages .npm/_npx "
    ".nvm/versions .volta/tools .yarn/berry/cache .bun/install/cache .local/share/pnpm/store .cache/deno .cache/node "
    ".cache/yarn .pyenv/versions .local/lib .local/share/uv/python .local/share/uv/tools .local/share/virtualenvs "
    ".cache/uv .cache/pip .cache/pypoetry/virtualenvs .cache/go-build .cache/coursier .rbenv/versions .gem/ruby "
    ".asdf/installs .local/share/mise/installs .pub-cache/hosted"
).split()
# The variables with which tools move those, each with the folders below it that count.
_MOVED = {
    "GOROOT": ".",
    "GOMODCACHE": ".",
    "GOPATH": "pkg/mod",
    "CARGO_HOME": "registry git/checkouts",
    "RUSTUP_HOME": "toolchains",
    "JAVA_HOME": ".",
    "GRADLE_USER_HOME": "caches wrapper jdks",
    "VIRTUAL_ENV": ".",
    "CONDA_PREFIX": "bin lib include",
    "UV_CACHE_DIR": ".",
    "PIP_CACHE_DIR": ".",
}
# What shows by its own path that it is one, wherever it was installed.
_TELLING_PATH = re.compile(
    r"/lib(64)?/(python\d\.\d+t?|node_modules|jvm|rustlib)/|/go/pkg/mod/|/\.cargo/registry/"
    r"|/bin/(python[\d.]*|node|java)/$"
)
_BESIDE_BIN = ("lib", "include")


def is_scratch(path: Path, folder: Folder) -> bool:
    """Whether a sandboxed command finds nothing at this path but the agent's own temp files."""
    if folder.holds(path):
        return False
    # An earlier session's file, such as /tmp/out.log, passes to the next one that names it.
    if any(place.name.startswith(SESSION_TEMP) for place in (real(path), *real(path).parents)):
        return True
    if not path.is_relative_to(TMP):
        return False
    return path == TMP or not os.path.lexists(TMP / path.relative_to(TMP).parts[0])


def is_passed_over(name: str) -> bool:
    """Whether a folder holds dependencies or git's records, which a walk before every command has no time for."""
    made = generated(f"{name}/")
    return name == ".git" or (made is not None and made.kind == "dependencies")


def is_toolchain(path: Path) -> bool:
    """Whether a resolved path is part of a toolchain, a library or a cache of dependencies."""
    moved = tuple(os.environ.get(name, "") for name in _MOVED)
    places = _toolchains(Path.home(), tuple(os.get_exec_path()), moved)
    is_known = not places.isdisjoint((path, *path.parents)) or bool(_TELLING_PATH.search(f"{path}/"))
    return is_known and not is_secret_file(path)


@lru_cache(maxsize=1)
def _toolchains(home: Path, search_path: tuple[str, ...], moved: tuple[str, ...]) -> frozenset[Path]:
    places = [*map(Path, _SYSTEM), *(home / name for name in _IN_HOME)]
    for value, below in zip(moved, _MOVED.values(), strict=True):
        places += [Path(value, name) for name in below.split() if os.path.isabs(value)]
    for entry in map(Path, search_path):
        prefix = entry.parent
        # A toolchain's `bin` has its libraries beside it. The user's own ~/bin holds scripts, which may be private.
        if entry.is_absolute() and entry.name == "bin" and prefix not in (home, home / ".local"):
            places += [entry, *(prefix / name for name in _BESIDE_BIN)]
            if os.path.isdir(prefix / "src/runtime"):  # Go's standard library
                places.append(prefix / "src")
    return frozenset(place for place in map(real, places) if not real(home).is_relative_to(place))
