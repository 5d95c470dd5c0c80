"""A JupyterLab of the tests' own, on loopback, in a tab of the browser."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nbformat
from nbformat.sign import NotebookNotary

THEMES = ("JupyterLab Light", "JupyterLab Dark")
_OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


class Lab:
    """`run` runs JavaScript in its page. `root` is the folder that it serves."""

    def __init__(self, run, root, data):
        self.run, self.root, self._data, self._themes = run, root, data, list(THEMES)

    def open(self, path, kernel=False):
        self.run(f"looks.open({json.dumps(path.relative_to(self.root).as_posix())}, {json.dumps(kernel)})")

    def open_as_run(self, notebook, path):
        """Open a notebook that ran elsewhere, as trusted as if it had run here."""
        notary = NotebookNotary(data_dir=str(self._data))
        notary.sign(notebook)
        notary.store.close()
        nbformat.write(notebook, path)
        self.open(path)

    def start_all(self):
        """Choose Run All Cells."""
        self.run("void (looks.running = jupyterapp.commands.execute('notebook:run-all-cells'))")

    def finish_and_save(self):
        self.run("looks.running.then(() => looks.panel.context.save())")

    def close(self):
        self.run("looks.close()")

    def outputs(self):
        """Of each cell that has any, in one theme and then in the other."""
        first = self.run("looks.outputs()")
        self._themes.reverse()
        self.run(f"looks.theme({json.dumps(self._themes[0])})")
        return first + self.run("looks.outputs()")


@contextmanager
def started(browser, root, home):
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(folders, str(home)) | {"JUPYTER_TOKEN": secrets.token_hex()}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]  # if it is taken meanwhile, Jupyter tries others
    options = ["--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", f"--port={port}"]
    NotebookNotary(data_dir=str(home)).secret  # noqa: B018 (this makes it, before two processes race to)
    with (home / "log").open("w") as log:
        command = [sys.executable, "-m", "jupyterlab", *options, *_OFFLINE]
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=log, stderr=log)
    try:
        with browser.tab(_address(server, home)) as run:
            run("looks.until(() => window.jupyterapp).then(() => jupyterapp.restored).then(() => {})")
            yield Lab(run, root, home)
    finally:
        server.terminate()
        server.wait()


def _address(server, home):
    while server.poll() is None:
        with suppress(OSError, ValueError):
            about = json.loads((home / f"jpserver-{server.pid}.json").read_text())
            socket.create_connection(("127.0.0.1", about["port"])).close()
            return f"http://127.0.0.1:{about['port']}/lab?token={about['token']}"
        time.sleep(0.1)
    raise AssertionError(f"JupyterLab has ended: {(home / 'log').read_text()}")
