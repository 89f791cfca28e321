"""The project's own Python and installed packages, which a scratch copy borrows."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from agent_tui._features.loops.programs import environment
from agent_tui._features.loops.scratch import Seed
from agent_tui._protocol.generated import generated
from agent_tui._system.folder import real, work_tree_of

_USUAL_NAMES = (".venv", "venv")
_OUR_PACKAGES = str(Path(msgspec.__file__).parents[1])
_OUR_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
# Where setuptools notes the packages of an editable install that it does not put on the path.
_MAPPING = re.compile(r"^MAPPING\b[^=]*= *(\{.*\})$", re.MULTILINE)


@dataclass(frozen=True)
class ProjectEnvironment:
    """What is installed for a seed. `prefix` is its Python environment, and `packages` its `node_modules` folders."""

    seed: Seed
    prefix: Path | None = None
    packages: tuple[str, ...] = ()

    @classmethod
    def find(cls, seed: Seed, loop: Path, current: Path) -> "ProjectEnvironment":
        """Take the seed's own environment, or else the active one, or else that of the project around."""
        own = [current, seed.source] if seed.is_repository else [loop / "seed", loop]
        candidates = [found for folder in own if folder.is_relative_to(seed.source) for found in _kept_in(folder)]
        if active := os.environ.get("VIRTUAL_ENV"):
            candidates.append(Path(active).absolute())
        candidates += [found for folder in (*_up_to_top(loop), *_up_to_top(current)) for found in _kept_in(folder)]
        if active := os.environ.get("CONDA_PREFIX"):
            candidates.append(Path(active).absolute())
        prefix = next((each for each in candidates if os.access(each / "bin/python", os.X_OK)), None)
        places = ["", *seed.folders] if seed.is_repository else seed.folders
        names = [os.path.join(place, "node_modules") for place in places]
        packages = [name for name in names if os.path.isdir(seed.source / name)]
        return cls(seed, prefix, tuple(name for name in packages if name not in seed.folders))

    @property
    def shown(self) -> str:
        """What is borrowed, for the preview."""
        places = [self.prefix, *(self.seed.source / name for name in self.packages)]
        return ", ".join(str(place) for place in places if place)

    @property
    def python(self) -> str:
        """The Python for a loop's function. A loop folder may rely on our packages, so it needs our version."""
        return self._own_python if self.seed.is_repository or self._is_like_ours else sys.executable

    @property
    def _own_python(self) -> str:
        return str(self.prefix / "bin/python") if self.prefix else sys.executable

    @property
    def _is_like_ours(self) -> bool:
        return any(site.parent.name == _OUR_VERSION for site in self._sites)

    @property
    def python_with_pytest(self) -> str:
        """The project's Python if it has pytest. Ours always has, so that a gate runs after a plain install."""
        return self._own_python if any((site / "pytest").is_dir() for site in self._sites) else sys.executable

    @property
    def _sites(self) -> list[Path]:
        return sorted(self.prefix.glob("lib/python*/site-packages")) if self.prefix else []

    def variables(self, copy: Path) -> dict[str, str]:
        """Return the variables that make programs in `copy` use this environment, but the copy's code."""
        programs = [copy / name / ".bin" for name in self.packages if name == "node_modules"]
        found = {"LOOP_SOURCE": str(self.seed.source)}  # a sandbox with its own /tmp shows what a variable names
        if self.prefix:
            programs.append(self.prefix / "bin")
            if (self.prefix / "pyvenv.cfg").exists():
                found["VIRTUAL_ENV"] = str(self.prefix)
                # Otherwise `uv run` would make an environment in the copy, or point this one at the copy.
                found |= {"UV_PROJECT_ENVIRONMENT": str(self.prefix), "UV_NO_SYNC": "1"}
        found["PATH"] = os.pathsep.join([*map(str, programs), environment()["PATH"]])
        if imports := self._imports(copy):
            found["PYTHONPATH"] = os.pathsep.join(imports)
        return found

    def variables_for(self, python: str, copy: Path) -> dict[str, str]:
        """Return what to add for a Python that we chose, so that it finds both the project's packages and ours.

        A loop folder may rely on ours, such as PyYAML. A repository gets only its own, where its Python runs.
        """
        if self.prefix is None or real(self.prefix) == real(sys.prefix):
            return {}
        sites = [str(site) for site in self._sites]
        if python != sys.executable:
            if self.seed.is_repository or not self._is_like_ours:
                return {}
            sites.append(_OUR_PACKAGES)
        return {"PYTHONPATH": os.pathsep.join([*self._imports(copy), *sites])}

    def _imports(self, copy: Path) -> list[str]:
        """List the copy's folders whose originals Python would import from, as after `pip install -e`."""
        source = self.seed.source
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep) if self.seed.is_repository else []
        asked = [real(each) for each in given if each]
        copied = {".", *self.seed.folders} if self.seed.is_repository else set(self.seed.folders)
        found = []
        for path in (*asked, *(each for site in self._sites for each in _editable_folders(site))):
            name = os.path.relpath(path, source)
            if name in copied:
                found.append(copy / name)
            elif path in asked:
                found.append(path)
        return list(dict.fromkeys(map(str, found)))

    def lend_packages(self, copy: Path) -> None:
        """Give the copy its `node_modules`, as links to the installed packages."""
        for name in self.packages:
            _link_entries(self.seed.source / name, copy / name)


def _up_to_top(folder: Path) -> list[Path]:
    top = work_tree_of(folder) or folder
    return [place for place in (folder, *folder.parents) if place.is_relative_to(top)]


def _kept_in(folder: Path) -> list[Path]:
    """List the virtual environments directly in a folder, those with the usual names first."""
    found = sorted(file.parent for file in folder.glob("*/pyvenv.cfg"))
    return sorted(found, key=lambda path: path.name not in _USUAL_NAMES)


def _editable_folders(site: Path) -> Iterator[Path]:
    for file in site.glob("*.pth"):
        with suppress(OSError, ValueError):
            lines = file.read_text().splitlines()
            yield from (real(site / line) for line in lines if line and not line.startswith(("#", "import")))
    for file in site.glob("__editable__*finder.py"):
        with suppress(OSError, ValueError, SyntaxError):
            for mapping in _MAPPING.findall(file.read_text()):
                yield from (real(package).parent for package in ast.literal_eval(mapping).values())


def _link_entries(source: Path, target: Path) -> None:
    """Link each package. A link is made again as it is, so that a workspace's own packages are those of the copy."""
    target.mkdir(exist_ok=True)
    for entry in source.iterdir():
        if entry.is_symlink():
            (target / entry.name).symlink_to(os.readlink(entry))
        elif entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
            _link_entries(entry, target / entry.name)
        elif not _is_cache(entry.name):
            (target / entry.name).symlink_to(entry)


def _is_cache(name: str) -> bool:
    """Whether tools write in this entry of `node_modules`, which they could not do through a link."""
    made = generated(f"{name.removesuffix('-temp')}/")
    return made is not None and made.kind == "cache"
