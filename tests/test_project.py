"""The project's own rules: the direction of imports, and docs that match the code."""

import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tablehaul.formats import registry
from tablehaul.formats.contract import FileHead, OpenRequest
from tablehaul.formats.spool.format import SpooledFormat
from tablehaul.formats.spool.table import SpooledTable
from tablehaul.formats.spool.writer import Spool

ROOT = Path(__file__).parents[1]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def test_neither_the_engine_nor_the_commands_help_imports_prefect():
    modules = [
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
        for path in (ROOT / "src").rglob("[a-z]*.py")
        if "prefect_support" not in path.parts
    ]
    assert "tablehaul.store.load" in modules
    script = f"import sys, {', '.join(modules)}; tablehaul.cli.main(['ingest', '--help'])"
    output = python("-c", f"{script}; print('prefect' in sys.modules)").stdout
    assert "--chunk-size" in output
    assert output.endswith("False\n")


def test_the_manuals_example_of_a_format_loads_a_table(load, db, tmp_path, monkeypatch):
    page = (ROOT / "docs" / "development.md").read_text(encoding="utf-8")
    imported = (Iterator, FileHead, OpenRequest, SpooledFormat, SpooledTable, Spool)
    names = {"pa": pa, **{one.__name__: one for one in imported}}
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], names)
    monkeypatch.setattr(registry, "FORMATS", [names["ArrowFile"](), *registry.FORMATS])
    table = pa.table({"id": [1, 2], "code": ["007", ""]})
    with pa.ipc.new_file(tmp_path / "t.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=1)
    load(tmp_path / "t.arrow")
    assert db("table t order by id") == [(1, "007"), (2, "")]


def test_every_package_is_in_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    found = (ROOT / "src").rglob("__init__.py")
    packages = {".".join(path.parent.relative_to(ROOT / "src").parts) for path in found}
    assert packages <= set(project["tool"]["setuptools"]["packages"])


@pytest.mark.parametrize(
    ("package", "last"),
    [
        ("cryptography", (48, 0)),
        ("bcrypt", (5, 0)),
        ("numba", (0, 62)),
        ("python-crfsuite", (0, 9, 10)),
    ],
)
def test_intel_macs_get_no_version_past_the_last_with_a_wheel(package, last):
    lines = (ROOT / "requirements.txt").read_text(encoding="utf-8").splitlines()
    pins = [Requirement(line) for line in lines if line.startswith(f"{package}==")]
    mac = {"sys_platform": "darwin", "platform_machine": "x86_64"}
    (pin,) = (pin for pin in pins if pin.marker.evaluate(mac))
    assert Version(str(pin.specifier)[2:]).release[: len(last)] <= last
