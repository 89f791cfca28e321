"""The places in a home folder that matter to the sandbox: tools' caches, and stores of credentials."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_tui._system.folder import real
from agent_tui._system.temp import TMP


@dataclass(frozen=True)
class _Cache:
    """Where some programs keep what they download and build.

    It is the value of `variable`, or else `default` in the home folder. With `parts`, only those folders in it are
    caches: the rest holds settings and programs. A missing one is made for `programs`, so `bash` there means always.
    """

    programs: str
    default: str
    variable: str = ""
    parts: str = "."

    def folders(self) -> list[Path]:
        """Return the caches, which need not exist. There are none if the variable is not set and it has no default."""
        top = _from_variable(self.variable)
        if top is None and self.default:
            top = Path.home() / self.default
        return [top / part for part in self.parts.split()] if top else []


_PNPM_STORES = (
    _Cache("pnpm", "", "PNPM_HOME", "store .tools"),
    _Cache("pnpm", ".local/share", "XDG_DATA_HOME", "pnpm/store pnpm/.tools"),
)
"""pnpm uses the first of these folders."""
_CACHES = (
    _Cache("bash", ".cache"),
    _Cache("npm", ".npm"),
    *_PNPM_STORES,
    _Cache("pnpm", ".local/state", "XDG_STATE_HOME", "pnpm"),
    _Cache("corepack", "", "COREPACK_HOME"),
    _Cache("yarn", ".yarn/berry", "YARN_GLOBAL_FOLDER"),
    _Cache("bun", ".bun", "BUN_INSTALL", "install/cache"),
    _Cache("deno", "", "DENO_DIR"),
    _Cache("playwright npx", "", "PLAYWRIGHT_BROWSERS_PATH"),
    _Cache("uv", ".local/share", "XDG_DATA_HOME", "uv/python"),
    _Cache("uv", "", "UV_PYTHON_INSTALL_DIR"),
    _Cache("virtualenv tox nox poetry pre-commit", ".local/share", "XDG_DATA_HOME", "virtualenv"),
    _Cache("pre-commit", "", "PRE_COMMIT_HOME"),
    _Cache("python python3", "", "HF_HOME"),
    _Cache("cargo", ".cargo", "CARGO_HOME", "registry git"),
    _Cache("cargo", "", "CARGO_TARGET_DIR"),
    _Cache("go", "go", "GOPATH", "pkg"),
    _Cache("mvn mvnw", ".m2", "MAVEN_USER_HOME", "repository wrapper"),
    _Cache(
        "gradle gradlew",
        ".gradle",
        "GRADLE_USER_HOME",
        "caches daemon native wrapper .tmp jdks notifications workers kotlin-profile",
    ),
    _Cache("sbt", ".ivy2/cache"),
    _Cache("dotnet", ".nuget/packages", "NUGET_PACKAGES"),
    _Cache("conda", ".conda/pkgs"),
    _Cache("mamba micromamba", ".mamba/pkgs"),
    _Cache("bundle", ".bundle/cache"),
    _Cache("dart flutter", ".pub-cache/hosted"),
    _Cache("mix", ".hex", "HEX_HOME", "packages"),
    _Cache("cpanm", ".cpanm", "PERL_CPANM_HOME"),
    _Cache("", ".ccache"),
    _Cache("", "Library/Caches"),
)
_CACHE_VARIABLE = re.compile(r"(?i).*cache(_?(dir|directory|folder|home|path|prefix))?|(npm|pnpm)_config_store_dir")

_CREDENTIALS = (
    ".ssh .gnupg .aws .azure .kube .oci .netrc .git-credentials .pgpass .my.cnf .pypirc .vault-token .password-store "
    ".docker/config.json .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings-security.xml "
    ".terraform.d/credentials.tfrc.json .cache/huggingface/token .claude/.credentials.json .codex/auth.json "
    ".gemini/oauth_creds.json .local/share/keyrings .local/share/python_keyring .mozilla Library/Keychains"
).split()
_CREDENTIALS_IN_CONFIG = "gh hub glab-cli gcloud git/credentials rclone op doctl sops google-chrome chromium".split()
_CREDENTIAL_VARIABLES = (
    "GNUPGHOME GH_CONFIG_DIR CLOUDSDK_CONFIG AZURE_CONFIG_DIR AWS_SHARED_CREDENTIALS_FILE KUBECONFIG NETRC "
    "GOOGLE_APPLICATION_CREDENTIALS PASSWORD_STORE_DIR"
).split()
_NPM_LOGIN = re.compile(r"(?im)^.*(?:_authToken|_auth|_password)[ \t]*=.*\n?")


def _from_variable(name: str) -> Path | None:
    value = os.path.expanduser(os.environ.get(name, "").split(os.pathsep)[0])
    return Path(value) if os.path.isabs(value) else None


def _config_home() -> Path:
    return _from_variable("XDG_CONFIG_HOME") or Path.home() / ".config"


def _known_caches() -> Iterator[tuple[Path, list[str]]]:
    """Yield each cache with the programs that use it. One that only a variable names is made in any case."""
    for cache in _CACHES:
        for folder in cache.folders():
            yield folder, cache.programs.split()
    for name in filter(_CACHE_VARIABLE.fullmatch, os.environ):
        if path := _from_variable(name):
            yield path, [] if path.suffix else ["bash"]  # it may be meant for a file


class Caches:
    """The folders that builds must be able to write, though they lie outside the project."""

    def __init__(self, projects: Sequence[Path]) -> None:
        # A variable may name a folder that holds much more than a cache.
        spared = [real(Path.home()), TMP, *projects]
        too_wide = {folder for path in spared for folder in (path, *path.parents)}
        known = [(path, real(path), programs) for path, programs in _known_caches()]
        tops = tuple(f"{path}/" for path, resolved, _ in known if resolved not in too_wide)
        self._programs: dict[Path, list[str]] = {}
        for path, resolved, programs in known:
            # One inside another needs no rule, and a command could have turned it into a link to anywhere.
            if resolved not in too_wide and not str(path).startswith(tops):
                self._programs.setdefault(resolved, []).extend(programs)
        self._looked_on_path = False

    def existing(self) -> list[Path]:
        return [path for path in self._programs if os.path.isdir(path)]

    def create(self, line: str) -> None:
        """Make the caches of the programs that are installed or that a line names: a confined command could not."""
        words = set(re.findall(r"[\w-]+", line))
        for path, programs in self._programs.items():
            if words.intersection(programs) or (not self._looked_on_path and any(map(shutil.which, programs))):
                with suppress(OSError):
                    path.mkdir(parents=True, exist_ok=True)
        self._looked_on_path = True


def pnpm_variables(line: str, projects: Sequence[Path]) -> dict[str, str]:
    """Point pnpm to its usual store, unless the user has chosen one.

    It first tries to write beside that store, where its programs lie. Refused, it would start a store in the project,
    and then refuse to work with what the user's own pnpm had installed.
    """
    names = ("npm_config_store_dir", "pnpm_config_store_dir")
    if "pnpm" not in line or any(name.lower() in names for name in os.environ):
        return {}
    config = _config_home() / "pnpm"
    settings = [_npm_settings(), config / "rc", config / "config.yaml"]
    settings += [project / name for project in projects for name in (".npmrc", "pnpm-workspace.yaml")]
    store = next(folder for cache in _PNPM_STORES for folder in cache.folders())
    with suppress(OSError):
        is_chosen = any(re.search(rb"store-?[dD]ir", path.read_bytes()) for path in settings if path.is_file())
        if not is_chosen and store.stat().st_dev == projects[0].stat().st_dev:  # it has a store for each disk
            return dict.fromkeys(names, str(store))
    return {}


def credential_stores() -> list[Path]:
    """Return the files and folders with the user's credentials that exist here."""
    home = Path.home()
    config = _config_home()
    names = [f"{home}/{name}" for name in _CREDENTIALS] + [f"{config}/{name}" for name in _CREDENTIALS_IN_CONFIG]
    names += [str(path) for path in map(_from_variable, _CREDENTIAL_VARIABLES) if path]
    if npm_settings_without_logins() is not None:
        names.append(str(_npm_settings()))
    found = [real(name) for name in names if os.path.isdir(name) or os.path.isfile(name)]
    return [path for path in found if not home.is_relative_to(path)]


def _npm_settings() -> Path:
    return _from_variable("npm_config_userconfig") or _from_variable("NPM_CONFIG_USERCONFIG") or Path.home() / ".npmrc"


def npm_settings_without_logins() -> str | None:
    """Return the user's npm settings less their logins, if they hold any. Their mirrors are in the same file."""
    with suppress(OSError):
        text, logins = _NPM_LOGIN.subn("", _npm_settings().read_text(errors="replace"))
        if logins:
            return text
    return None
