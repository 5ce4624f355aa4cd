"""Keeps compiled kernels on disk, so that only the first process that needs one compiles it."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from .kernel import Variant

_DIGEST_BYTES = hashlib.sha256().digest_size


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GPUENS_CACHE_DIR") or Path(caches, "gpuens"))


@cache
def _announce() -> None:
    print("gpuens: compiling kernels, which takes some seconds the first time.", file=sys.stderr)


def cached_code(variant: Variant, target: Any, compile_: Callable[[], bytes]) -> bytes:
    """A variant's machine code: from disk, or from `compile_` if it is absent or damaged.

    `target` names the processor and the compiler.
    """
    key = hashlib.sha256(repr((variant.fingerprint, target)).encode()).hexdigest()[:32]
    path = _folder() / f"{variant.kernel.name}_{key}"
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            return content[_DIGEST_BYTES:]
    _announce()
    code = compile_()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as unfinished:
            unfinished.write(hashlib.sha256(code).digest() + code)
        os.replace(unfinished.name, path)
    return code
