"""Runs a driver that the user wrote in Python, and blames its errors on its own lines."""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType

from slhlab._jupyter import kernel_shell
from slhlab._text import decode
from slhlab.errors import InputError, SlhlabError, ToolError

_importing = threading.Lock()


class UserCode:
    """Loading it runs the user's file. `files` are that one, and those beside it that it imports."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.files, folder, text = [path], path.parent, decode(path.read_bytes())
        self.module = module = ModuleType("slhlab_driver")
        # Standard output belongs to the command's result, but a notebook paints standard error red.
        own_print = print if kernel_shell() else partial(print, file=sys.stderr)
        vars(module).update(__file__=str(path), print=own_print)
        with _importing, self.blamed():
            before = set(sys.modules)
            sys.modules[module.__name__] = module
            sys.path.insert(0, str(folder))
            try:
                exec(compile(text, path, "exec", dont_inherit=True), vars(module))
            finally:
                sys.path.remove(str(folder))
                sys.path += {str(folder)} - {*sys.path}
                # Another driver may have a module of the same name beside it.
                for name in sorted(set(sys.modules) - before - {module.__name__}):
                    file = Path(getattr(sys.modules[name], "__file__", None) or "/")
                    if file.is_relative_to(own := folder / name.split(".")[0]) or file == Path(f"{own}.py"):
                        self.files.append(file)
                        del sys.modules[name]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            folder = self._path.parent
            frames = [
                (Path(each.filename), each.lineno) for each in traceback.extract_tb(error.__traceback__)
            ]
            cause = str(error) if isinstance(error, SlhlabError) else f"{type(error).__name__}: {error}"
            if isinstance(error, SyntaxError) and error.filename:
                frames.append((Path(error.filename), error.lineno))
                cause = f"SyntaxError: {error.msg}"
            own = [f"{file}:{line}" for file, line in frames if file in self.files or file.parent == folder]
            outer = f" (called from {Path(own[0]).name})" if len(set(own)) > 1 else ""
            kind = ToolError if isinstance(error, ToolError | AssertionError) else InputError
            raise kind(f"{own[-1] if own else self._path}: {cause.removesuffix(': ')}{outer}") from None
