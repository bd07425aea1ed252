"""The web package's WebGPU builds, in the browser that this machine has."""

import os
import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.evidence.deployment import CPU, FIRST_NATIVE, JSEP_ENTRY, Deployment
from ortmatrix.evidence.versions import minor_of
from ortmatrix.runtimes.backends import NpmBackend
from ortmatrix.runtimes.probing.launcher import Launcher, browser_launcher
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT
from ortmatrix.runtimes.probing.process import DiedError, KilledError
from ortmatrix.runtimes.probing.protocol import Environment

_FIRST_WITH_WEBGPU = (1, 17)
_BROWSERS = (
    "google-chrome", "chromium", "chromium-browser", "microsoft-edge", "chrome", "msedge",
    "/var/lib/flatpak/exports/bin/org.chromium.Chromium", "org.chromium.Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)  # fmt: skip
_INSTALL = {
    "darwin": "brew install --cask google-chrome",
    "win32": "winget install Google.Chrome",
}


class BrowserBackend(NpmBackend):
    """Runs the web package in a browser, from the WebAssembly build's environment."""

    def require_fit(self, deployment: Deployment) -> None:
        if minor_of(deployment.version) < _FIRST_WITH_WEBGPU:
            raise UnavailableError("WebGPU is measured from 1.17 on.", "Use a newer release.")
        is_own = deployment.provider == deployment.package.provider
        super().require_fit(replace(deployment, provider=CPU) if is_own else deployment)
        find_browser()

    def canary_launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        return super().launcher(deployment, folder)

    def launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        is_main = deployment.package == JSEP_ENTRY and minor_of(deployment.version) >= FIRST_NATIVE
        bundle = "ort.min.js" if is_main else "ort.webgpu.min.js"
        node = super().launcher(deployment, folder)
        launcher = browser_launcher(node, browser := find_browser(), bundle, deployment.adapter)
        return replace(launcher, folder=_folder_of_confined(browser))

    def with_provider_started(self, environment: Environment, pool: ProbePool) -> Environment:
        """Start the browser, and check its adapter.

        The browser's version and the adapter become part of the build, and so of every key.
        """
        probe, wanted = pool.take(environment.launcher, to_run=True), environment.deployment.adapter
        try:
            found = probe.ask("adapter", DEFAULT_TIMEOUT)
        except (DiedError, KilledError):
            found = {"refusal": "it died as it started"}
        pool.give_back(probe)
        if refusal := found.get("refusal"):
            raise UnavailableError(f"The browser does not start: {refusal}.", _another_browser())
        if not found["adapter"] or bool(found["isSoftware"]) != (wanted == "software"):
            remedy = "Leave out --adapter hardware." if wanted == "hardware" else _another_browser()
            raise ProviderUnavailableError("WebGPU", f"the browser has no {wanted} adapter", remedy)
        build = replace(environment.build, browser=found["browser"], adapter=found["adapter"])
        return replace(environment, build=build, canary_record=None)


def find_browser() -> str:
    named = os.environ.get("ORTMATRIX_BROWSER")
    if found := next(filter(None, map(shutil.which, [named] if named else _BROWSERS)), None):
        return os.path.abspath(found)
    problem = f"ORTMATRIX_BROWSER names no program: {named}" if named else "none was found"
    raise UnavailableError(f"WebGPU needs a browser, and {problem}.", _another_browser())


def _folder_of_confined(browser: str) -> Path | None:
    """Return a folder that a snap or a flatpak may write to. It cannot reach our cache."""
    with open(browser, "rb") as file:  # Ubuntu's chromium-browser is a script that starts the snap.
        text = Path(browser).as_posix() + "\n" + file.read(4096).decode(errors="replace")
    if snap := re.search(r"/snap/bin/([\w-]+)", text):
        folder = Path.home() / "snap" / snap[1] / "common"
    elif flatpak := re.search(r"/flatpak/exports/bin/([\w.-]+)", text):
        folder = Path.home() / ".var" / "app" / flatpak[1] / "cache"
    else:
        return None
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _another_browser() -> str:
    command = _INSTALL.get(sys.platform, "sudo apt-get install chromium")
    return (
        f"Get one with `{command}`, or set ORTMATRIX_BROWSER to Chrome, Chromium, Edge or Firefox."
    )
