"""The example notebook, open in JupyterLab in Chromium, on a laptop's screen."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000  # Only a failure, or a very busy machine, waits this long.
LAPTOP = {"width": 1366, "height": 768}
EXAMPLES = Path(__file__).parents[3] / "examples"
OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
QUIET = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False}}
NOTEBOOK = "window.jupyterapp.shell.currentWidget"
RUN_CELL = f"""async ([index, source]) => {{
    const notebook = {NOTEBOOK}.content;
    if (source !== null) notebook.model.cells.get(index).sharedModel.setSource(source);
    notebook.activeCellIndex = index;
    await window.jupyterapp.commands.execute("notebook:run-cell");
    return notebook.model.cells.get(index).outputs.toJSON();
}}"""
DASHBOARD_CELL, SPARE_CELL = 1, 3


class Lab:
    """`asked` has every address that the page asks for, and `errors` what its scripts throw."""

    def __init__(self, page, url):
        self.page, self.url, self.asked, self.errors = page, url, [], []
        page.on("request", lambda request: self.asked.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error.stack))

    def run(self, source, cell=SPARE_CELL):
        """Returns what the cell printed. With no source, the cell runs as it is."""
        outputs = self.page.evaluate(RUN_CELL, [cell, source])
        faults = [each for each in outputs if each["output_type"] == "error" or each.get("name") == "stderr"]
        assert not faults, faults
        return "".join("".join(each.get("text", "")) for each in outputs)

    def cells(self):
        return self.page.evaluate(
            f"{NOTEBOOK}.content.model.toJSON().cells.map((cell) => [cell.cell_type, cell.source])"
        )

    def open(self, out, reviewer="first", cell=DASHBOARD_CELL):
        """Returns the dashboard's element, scrolled into view."""
        self.run(f"import cohort\ncohort.dashboard({str(out)!r}, reviewer={reviewer!r})", cell)
        board = self.page.locator(f".jp-Cell[data-windowed-list-index='{cell}'] .cohort-dashboard")
        board.evaluate("(board) => board.scrollIntoView({block: 'center'})")
        return board


@contextmanager
def jupyter_lab(folder):
    """The notebook is `folder/examples/dashboard.ipynb`, so it looks at `folder/demo`."""
    shutil.copytree(EXAMPLES, folder / "examples")
    home, token = folder / "jupyter", secrets.token_hex()
    (home / "labconfig").mkdir(parents=True)
    (home / "labconfig" / "default_setting_overrides.json").write_text(json.dumps(QUIET))
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = os.environ | dict.fromkeys(folders, str(home)) | {"JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS]
    with (
        (folder / "jupyter.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + PATIENCE_MS / 1000
            while not any(home.glob("jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            url = json.loads(next(home.glob("jpserver-*.json")).read_text())["url"]
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
                    viewport=LAPTOP
                )
                page.set_default_timeout(PATIENCE_MS)
                expect.set_options(timeout=PATIENCE_MS)
                lab = Lab(page, url)
                page.goto(f"{url}lab/tree/examples/dashboard.ipynb?token={token}")
                page.wait_for_function(
                    "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
                )
                yield lab
        finally:
            server.terminate()
