"""The user's own repository as a seed: which of its files are copied, and which are only lent to the copy."""

import os
from collections.abc import Sequence
from pathlib import Path

from agent_tui._config.rules import Rule
from agent_tui._features.loops.scratch import Survey, is_quarantined, state_of
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._system.folder import Folder, real, work_tree_of
from agent_tui._system.git import run_git
from agent_tui._system.project_files import ProjectFiles

_BUILT_MODULES = (".py", ".so")


def repository_of(folder: Path) -> Path:
    """Return the top of the repository that a folder lies in or, if there is none, the folder itself."""
    top = work_tree_of(folder)
    if top and not Folder(top).holds_home:
        return top
    if Folder(folder).holds_home:
        raise UsageError(f"{folder} holds your home folder, which is no seed. Start in a project's folder.")
    return folder


def survey_project(root: Path, *, quarantine: bool, deny: Sequence[Rule], private: Path) -> Survey:
    """Take stock of the files that git does not ignore, as they are now. Nothing in `private` is listed."""
    from agent_tui._policy.hidden import denied_paths  # slow to load

    found = Survey()
    walk = ProjectFiles(root, root)
    tracked = set(os.fsdecode(run_git("ls-files", "-z", "--recurse-submodules", cwd=root).output).split("\0"))
    closed = {private, *denied_paths(deny, root)}
    try:
        paths = list(walk)
        environments = {path.parent for path in paths if path.name == "pyvenv.cfg" and path.parent != root}
        for path in paths:
            name = str(path.relative_to(root))
            places = {path, *path.parents}
            # What git tracks is shared already, and is often what the tests need, such as a certificate.
            is_secret = quarantine and name not in tracked and any(map(is_quarantined, name.split("/")))
            if name not in tracked and (places & environments or "node_modules" in name.split("/")):
                continue
            if is_secret or places & closed or _leads_out(path, root):
                found.withheld.append(name)
            elif state := state_of(path):
                found.files[name] = state
    except OSError as error:
        raise UsageError(f"Cannot read the repository: {describe(error)}") from error
    found.folders = sorted({str(parent) for name in found.files for parent in Path(name).parents[:-1]})
    built = [Path(path) for path in walk.ignored if path.endswith(_BUILT_MODULES)]
    found.built = [str(path.relative_to(root)) for path in built if closed.isdisjoint({path, *path.parents})]
    found.withheld.sort()
    return found


def _leads_out(path: Path, root: Path) -> bool:
    """Whether a path is a link that, in a copy, would lead out of the copy."""
    if not path.is_symlink():
        return False
    return os.path.isabs(os.readlink(path)) or not real(path).is_relative_to(root)
