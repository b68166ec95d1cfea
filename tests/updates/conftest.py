import compileall
import shutil
from pathlib import Path
from py_compile import PycInvalidationMode

import pytest

from punchlog.adapters.updates.install import Install
from tests.cli.conftest import door, payroll  # noqa: F401
from tests.updates import publisher
from tests.updates.installed import Installed

PROJECT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A version's folder, less the libraries."""
    folder = tmp_path_factory.mktemp("version")
    needless = shutil.ignore_patterns("__pycache__", "simulators", "demo")
    for package in ("events", "stages", "adapters", "pipeline"):
        copy = folder / "punchlog" / package
        shutil.copytree(PROJECT / package, copy, ignore=needless, copy_function=shutil.copyfile)
    compileall.compile_dir(folder, quiet=2, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    return folder


@pytest.fixture
def site(tmp_path):
    with publisher.serve(tmp_path) as serving:
        yield serving


@pytest.fixture
def pc(tmp_path, template, site):
    installed = Installed(tmp_path / "data", Install(tmp_path / "Prögram Files"), site, template)
    installed.configure(updates={"enabled": True})
    return installed
