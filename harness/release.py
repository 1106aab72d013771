"""SillyTavern from npm: fetched once for each version, then copied cheaply for each run."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from harness.process import WORK, HarnessError

CURRENT = "1.19.0"
# SillyTavern refuses to load these from outside its own folder, and crashes at the first thumbnail.
IMAGE_CODECS = ("@jimp", "@jsquash")


def find_program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise HarnessError(f"{name} was not found: install Node.js 20 or newer from nodejs.org and try again.")
    return path


class Release:
    def __init__(self, version: str) -> None:
        self.version = version
        self._cache = WORK / "sillytavern" / version
        self._package = self._cache / "node_modules" / "sillytavern"
        self._webpack = self._cache / "webpack"

    @property
    def is_warm(self) -> bool:
        return self._webpack.exists()

    def copy_to(self, root: Path) -> None:
        """Makes a SillyTavern folder that is free to change, apart from the dependencies, which are shared."""
        if not self._package.exists():
            self._fetch()
        top = str(self._package)
        shutil.copytree(top, root, ignore=lambda folder, _: ["node_modules", "config.yaml"] if folder == top else [])
        (root / "node_modules").mkdir()
        for dependency in (self._package / "node_modules").glob("[!.]*"):
            _share(dependency, root / "node_modules" / dependency.name)

    def lend_webpack_cache(self, root: Path) -> None:
        """Saves most of the time that SillyTavern spends compiling its libraries at a first start."""
        if self._webpack.exists():
            shutil.copytree(self._webpack, root, dirs_exist_ok=True)

    def keep_webpack_cache(self, root: Path) -> None:
        if self._webpack.exists():
            return
        with tempfile.TemporaryDirectory(dir=self._cache) as scratch:
            staged = Path(scratch) / "webpack"
            # It is under the data root, or under dist/ when SillyTavern thinks it is in Docker.
            for place in ("data/_webpack", "dist/_webpack", "dist/webpack"):
                if (root / place).exists():
                    shutil.copytree(root / place, staged / place)
            _publish(staged, self._webpack)

    def _fetch(self) -> None:
        print(f"Fetching SillyTavern {self.version} from npm. This happens once and takes about a minute.", flush=True)
        self._cache.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._cache.parent) as scratch:
            staged = Path(scratch) / self.version
            staged.mkdir()
            (staged / "package.json").write_text('{"private": true}', encoding="utf-8")
            # Shallow, because SillyTavern 1.12 looks for its dependencies inside its own folder.
            options = ["--install-strategy=shallow", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]
            command = [find_program("npm"), "install", *options, f"sillytavern@{self.version}"]
            if subprocess.run(command, cwd=staged, check=False).returncode:
                raise HarnessError(f"npm could not fetch SillyTavern {self.version}: see its message above.")
            _publish(staged, self._cache)
        if not self._package.exists():
            raise HarnessError(f"{self._cache} is incomplete: delete it and try again.")


def _share(dependency: Path, target: Path) -> None:
    """A symbolic link where possible: webpack's cache goes by real paths, so only then does it fit every run."""
    if dependency.name not in IMAGE_CODECS:
        # Windows allows symbolic links only to privileged users, but hard links to all.
        with suppress(OSError):
            target.symlink_to(dependency, target_is_directory=True)
            return
    shutil.copytree(dependency, target, copy_function=os.link)


def _publish(staged: Path, target: Path) -> None:
    """One rename, so that no run sees half a folder. It fails only when another run got there first."""
    with suppress(OSError):
        staged.rename(target)
