"""Repositories whose refs are in reftables, which take git 2.45 or later."""

import os
import re
import subprocess

from tests.support.needs import TOOLS, need


def use_reftables(monkeypatch):
    """Make new repositories use reftables, with the newer git of `.ci/needs` if it is there."""
    monkeypatch.setenv("PATH", f"{TOOLS / 'git/bin'}{os.pathsep}{os.environ['PATH']}")
    version = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout
    need(tuple(map(int, re.findall(r"\d+", version)[:2])) >= (2, 45), "git 2.45")
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    # A new git goes on with maintenance in the background, after its command has ended.
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", "'maintenance.auto=false'")
