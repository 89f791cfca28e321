"""Copying a file's extended attributes, for which Python has calls only on Linux."""

import os
import sys
from contextlib import suppress
from pathlib import Path

_COPYFILE_ACL = 1 << 0
_COPYFILE_XATTR = 1 << 2


def copy_attributes(source: Path, target: Path) -> None:
    """Give `target` the extended attributes and access list of `source`, as far as we may set them."""
    if sys.platform == "darwin":
        import ctypes

        ctypes.CDLL(None).copyfile(bytes(source), bytes(target), None, _COPYFILE_ACL | _COPYFILE_XATTR)
    elif sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(source):
                with suppress(OSError):
                    os.setxattr(target, name, os.getxattr(source, name))
