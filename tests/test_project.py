"""The project's own rules: the direction of imports, and docs that match the code."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)


def test_neither_the_engine_nor_the_commands_help_imports_prefect():
    modules = [
        ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
        for path in (ROOT / "src").rglob("[a-z]*.py")
    ]
    assert "tablehaul.store.load" in modules
    script = f"import sys, {', '.join(modules)}; tablehaul.cli.main(['ingest', '--help'])"
    output = python("-c", f"{script}; print('prefect' in sys.modules)").stdout
    assert "--chunk-size" in output
    assert output.endswith("False\n")


def test_the_reference_page_is_current():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert python(ROOT / "scripts" / "reference.py").stdout == page, "run: make reference"
