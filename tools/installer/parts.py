"""Fetches all that the installer holds but punchlog itself. No later step needs the network.

runtime/    Python, with pywin32
wheels/     every other library
licences/   each one's licence
"""

import hashlib
import re
import shutil
import sys
from importlib.metadata import Distribution, distribution, distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import orjson

from punchlog.events.failures import PunchlogError
from tools.installer.common import HERE, PROJECT, PYTHON, compile_all, remove, run

_UNUSED_STANDARD = (
    "site-packages", "test", "ensurepip", "venv", "distutils", "lib2to3", "pydoc_data", "idlelib",
    "tkinter", "turtle*", "sqlite3", "msilib", "curses", "**/__pycache__",
)  # fmt: skip
_UNUSED_MODULES = ("_test*", "_ctypes_test*", "xx*", "_tkinter*", "_sqlite3*", "_msi*", "*.ico")
_LIBRARIES = ("ffi-8", "libbz2", "libcrypto-3-x64", "libssl-3-x64", "libexpat", "liblzma", "zlib")
_UNUSED_PYWIN32 = (
    "adodbapi", "isapi", "pythonwin", "*.chm", "*.pth", "bin", "win32/*.exe", "win32*/[Dd]emos",
    "win32*/test", "win32*/include", "win32*/libs", "win32/scripts", "win32com/HTML",
    "win32com/makegw", "win32comext/[!s]*",
)  # fmt: skip
_UNUSED_WHEELS = ("bin", ".lock", "webview/lib/*.jar", "*.dist-info/sboms")
# With this file, Python looks nowhere else: not in the registry, the environment or a profile.
SEARCH_PATH = ("python311.zip", "DLLs", "pywin32", r"pywin32\win32", r"pywin32\win32\lib")
_COMMON_LICENCES = Path("/usr/share/common-licenses")
# These packages come without the text of their own licence, or of one for code that they bundle.
_MISSING_TEXTS = {"pyzk": "GPL-2", "proxy-tools": "BSD", "pywebview": "BSD"}


def fetch_parts(parts: Path) -> None:
    shutil.rmtree(parts, ignore_errors=True)
    _fetch_runtime(parts / "runtime", parts / "licences")
    # pyzk asks for `future`, and does not import it.
    wanted = "-r", PROJECT / "pyproject.toml", "--extra", "sql", "pywebview"
    install_wheels(parts / "wheels", *wanted, omit="future")
    _move_pywin32(parts / "wheels", parts / "runtime/pywin32", parts / "licences")
    remove(parts / "wheels", *_UNUSED_WHEELS)
    for wheel in (*distributions(path=[str(parts / "wheels")]), distribution("distlib")):
        _keep_licence(wheel, parts / "licences")
    remove(parts / "runtime/pywin32", *_UNUSED_PYWIN32)
    # Beside python.exe, these DLLs are found without any start-up code.
    for library in (parts / "runtime/pywin32/pywin32_system32").glob("*.dll"):
        library.rename(parts / "runtime" / library.name)
    compile_all(parts / "runtime/pywin32")
    compile_all(parts / "wheels")


def install_wheels(target: Path, *wanted: str | Path, omit: str = "") -> None:
    """Installs pinned Windows wheels into `target`, with uv.

    pip would use the build machine's `sys_platform`, and skip what only Windows needs.
    """
    pins = PROJECT / "requirements.txt"
    windows = "--python-platform", "x86_64-pc-windows-msvc", "--python-version", PYTHON
    where = "--target", target, "--link-mode", "copy", "--python", sys.executable
    with TemporaryDirectory() as scratch:
        (omitted := Path(scratch, "omitted.txt")).write_text(omit)
        choice = "-c", pins, "--excludes", omitted, *wanted
        run(sys.executable, "-m", "uv", "pip", "install", *windows, *where, *choice)
    pinned = {
        normalise_name(line.partition("==")[0]) for line in pins.read_text("utf-8").splitlines()
    }
    for wheel in distributions(path=[str(target)]):
        if normalise_name(wheel.name) not in pinned:
            raise PunchlogError(f"Pin {wheel.name}=={wheel.version} in requirements.txt.")


def normalise_name(name: str) -> str:
    """Normalises a package name, as PEP 503 does."""
    return re.sub(r"[-_.]+", "-", name).lower()


def _fetch_runtime(runtime: Path, licences: Path) -> None:
    lines = (HERE / "runtime.lock").read_text("utf-8").splitlines()
    sums = dict(line.split() for line in lines if not line.startswith("#"))
    with TemporaryDirectory() as scratch:
        root, whole = Path(scratch, "root"), Path(scratch, "whole")
        specs = ["=".join(file.removesuffix(".conda").rsplit("-", 2)) for file in sums]
        where = "--root-prefix", root, "--prefix", whole, "--platform", "win-64"
        source = "--override-channels", "--channel", "conda-forge", "--no-deps"
        run("micromamba", "create", "-y", *where, *source, *specs, CONDA_PKGS_DIRS=str(root))
        chosen = Path(scratch, "chosen")
        for file, expected in sums.items():
            archive = next(root.rglob(file))
            if hashlib.sha256(archive.read_bytes()).hexdigest() != expected:
                raise PunchlogError(f"{file} is not the file that runtime.lock names.")
            shutil.copytree(package := archive.with_suffix(""), chosen, dirs_exist_ok=True)
            about = orjson.loads((package / "info/index.json").read_bytes())
            place = licences / f"{normalise_name(about['name'])} {about['version']}"
            shutil.copytree(package / "info/licenses", place)
        _lay_out_runtime(chosen, runtime)


def _lay_out_runtime(source: Path, runtime: Path) -> None:
    shutil.copytree(source / "DLLs", runtime / "DLLs")
    remove(runtime / "DLLs", *_UNUSED_MODULES)
    for pattern in ("python*.exe", "python3*.dll", "vcruntime140.dll", "vcruntime140_1.dll"):
        for path in source.glob(pattern):
            shutil.copy(path, runtime)
    for name in _LIBRARIES:
        shutil.copy(source / f"Library/bin/{name}.dll", runtime)
    # The standard library is zipped, or an antivirus would scan a thousand files one by one.
    remove(standard := source / "Lib", *_UNUSED_STANDARD)
    compile_all(standard, legacy=True)
    with ZipFile(runtime / SEARCH_PATH[0], "w") as archive:
        for path in sorted(standard.rglob("*.pyc")):
            archive.write(path, path.relative_to(standard))


def _move_pywin32(wheels: Path, target: Path, licences: Path) -> None:
    """Moves pywin32 into the runtime, as the service host needs it before a version is chosen."""
    (wheel,) = distributions(name="pywin32", path=[str(wheels)])
    _keep_licence(wheel, licences)
    target.mkdir()
    for name in {file.parts[0] for file in wheel.files or ()}:
        (wheels / name).rename(target / name)


def _keep_licence(wheel: Distribution, licences: Path) -> None:
    name = normalise_name(wheel.name)
    (place := licences / f"{name} {wheel.version}").mkdir()
    for file in wheel.files or ():
        if re.search(r"(?i)\.dist-info/.*(licen|copying|notice)", str(file)):
            flat = "-".join(file.parts[1:]).removeprefix("licenses-")
            shutil.copy(str(file.locate()), place / flat)
    if name in _MISSING_TEXTS:
        shutil.copy(_COMMON_LICENCES / _MISSING_TEXTS[name], place)
    if not any(place.iterdir()):
        raise PunchlogError(f"{name} comes with no licence, so it cannot be shipped.")
