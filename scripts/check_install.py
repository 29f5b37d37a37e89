"""Installs the project outside the checkout, in a read-only folder, and tries the command and every page there.

python scripts/check_install.py                        # from a wheel built now
python scripts/check_install.py git+file://$PWD        # from anything else that pip can install
"""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
TEXT = "Installed and working."


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done


def install(source: str | None, folder: Path) -> Path:
    """Returns the new environment's folder of programs."""
    if source is None:
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        source = str(next(folder.glob("*.whl")))
    venv.create(folder / "env")
    programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "pip", "--python", folder / "env", "install", "--no-compile", source)
    return programs


def forbid_writing(package: Path) -> None:
    """Root ignores permissions, so a file also takes the name of each folder in which a cache would go."""
    for folder in [path for path in (package, *package.rglob("*")) if path.is_dir()]:
        (folder / "__pycache__").touch()
        folder.chmod(0o555)


def check_command(program: Path, samples: list[Path]) -> None:
    for number, sample in enumerate(samples):
        first = run(program, "encode", sample, TEXT)
        assert number or "Compiling" in first.stderr, "the first run did not say that it compiles"
        again = run(program, "encode", sample, TEXT)
        assert (again.stdout, again.stderr) == (first.stdout, ""), f"the second run did not use the cache: {again}"
        assert TEXT in run(program, "decode", sample, first.stdout).stdout, f"{sample.name} did not round-trip"


def check_app(program: Path) -> int:
    """Returns the number of pages."""
    with subprocess.Popen([program, "--json", "--port=0"], stdout=subprocess.PIPE) as app, sync_playwright() as driver:
        try:
            assert app.stdout
            browser = driver.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            page = browser.new_page(viewport={"width": 1600, "height": 900})  # Wide enough to show every page's link.
            page.set_default_timeout(300_000)
            page.goto(json.loads(app.stdout.readline())["url"])
            links = page.locator("[data-testid=stTopNavLink], [data-testid=stSidebarNavLink]")
            page.locator("[data-testid=stMain] textarea").first.wait_for()
            addresses = {link.get_attribute("href") or "" for link in links.all()}
            for address in addresses:
                page.goto(address)
                page.locator("[data-testid=stMain] .title h1").wait_for()
                page.locator("[data-test-script-state=notRunning]").wait_for()
                expect(page.get_by_test_id("stException")).to_have_count(0)
                expect(page.get_by_text("BidiComponent Error")).to_have_count(0)
            return len(addresses)
        finally:
            app.terminate()


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.chdir(folder)
        programs = install(sys.argv[1] if sys.argv[1:] else None, folder)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        os.environ.pop("NUMBA_CACHE_DIR", None)
        package = next(folder.glob("env/**/site-packages/mergescope"))
        forbid_writing(package)
        before = set(package.rglob("*"))
        samples = sorted(path for path in (package / "_app" / "sample_models").iterdir() if is_sample(path))
        assert len(samples) >= 5, f"samples are missing: {samples}"
        check_command(programs / "mergescope", samples)
        pages = check_app(programs / "mergescope")
        assert pages == len(list(ROOT.glob("pages/[a-z]*.py"))), f"only {pages} pages were found"
        assert set(package.rglob("*")) == before, "something was written into the install folder"
        os.chdir(ROOT)
    print(f"The command opened {len(samples)} samples, and the app showed {pages} pages.")


def is_sample(path: Path) -> bool:
    return path.suffix in (".gguf", ".bin", ".json") or any(path.glob("*.json"))


if __name__ == "__main__":
    main()
