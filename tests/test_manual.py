"""The manual: its examples print what it says, its links lead somewhere, and its index is current.

A page's `console` blocks run in order, in an empty folder. In them:

- A line that begins with `$ ` is a command for `sh`, which goes on after a closing backslash.
- The lines below it are what it prints, less the timestamped log lines. The command must fail if
  one of them begins with `Error:`, and must succeed otherwise.
- `...` within a line stands for a path, an id or a time. On a line of its own, it stands for any
  lines but warnings and errors.

Any other block is written to the file NAME if the text before it ends with "as `NAME`:".
"""

import os
import re
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from conftest import Command
from prefect_api import free_ports
from web_server import WebServer

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
SERVICE_GUIDES = [DOCS / "guides" / "service.md", DOCS / "guides" / "nightly-feed.md"]

BLOCK = re.compile(r"(?ms)(?:as\s`(?P<file>[^`\n]+)`:\n\n)?^```(?P<kind>\w*)\n(?P<text>.*?)^```$")
COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n")
LOG_LINE = re.compile(r"(?m)^\d{4}-\d\d-\d\d [\d:,]+ [A-Z]+ .*\n")


def read(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return str(page.relative_to(ROOT))


def matches(shown, printed):
    pattern = "".join(
        r"(?:(?!Warning:|Error:).*\n)+"
        if line == "..."
        else ".+".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )
    return bool(re.fullmatch(pattern, printed))


def follow(text, folder, environment):
    """Do what a page says, and compare each command's output with the page's."""
    path = f"{Path(Command.program).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, **environment, "PATH": path, "PYTHONUNBUFFERED": "1"}
    for block in BLOCK.finditer(text):
        if block["kind"] == "console":
            before, *steps = COMMAND.split(block["text"])
            assert not before, "a console block begins with a command"
            for line, shown in zip(steps[::2], steps[1::2], strict=True):
                check(line, shown, folder, environment)
        elif block["file"]:
            file = folder / block["file"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block["text"], encoding="utf-8")


def check(line, shown, folder, environment):
    done = subprocess.run(
        ["sh", "-c", line],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
        check=False,
    )
    printed = LOG_LINE.sub("", done.stdout)
    assert matches(shown, printed), f"$ {line}\n{printed}\nThe page has:\n{shown}"
    assert bool(done.returncode) == bool(re.search(r"(?m)^Error:", shown)), f"$ {line}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```console" in read(page) and page not in SERVICE_GUIDES],
    ids=name_of,
)
def test_a_pages_commands_print_what_it_shows(command, db, tmp_path, page):
    with WebServer(partial(SimpleHTTPRequestHandler, directory=tmp_path / "vendor")) as vendor:
        follow(read(page).replace(":8000", f":{vendor.server_port}"), tmp_path, command.environment)


@pytest.mark.parametrize("page", SERVICE_GUIDES, ids=name_of)
def test_a_guide_on_servers_of_its_own(home, tmp_path, page):
    home.mkdir()
    port, database_port = free_ports(2)
    vendor = WebServer(partial(SimpleHTTPRequestHandler, directory=tmp_path / "vendor"))
    text = read(page).replace(":4200", f":{port}").replace(":15432", f":{database_port}")
    text = text.replace(":8000", f":{vendor.server_port}")
    up = "$ tablehaul up"
    text = text.replace(up, f"{up} --port {port} --database-port {database_port}")
    command = Command({"PREFECT_HOME": str(home / "prefect")})
    try:
        with vendor:
            follow(text, tmp_path, command.environment)
    finally:
        command("down")


@pytest.mark.parametrize(
    "session",
    [
        "$ echo 12 rows\n13 rows",
        "$ echo 12 rows",
        "$ echo 12 rows\n... columns",
        "$ echo 12 rows; echo Warning: a doubt\n...",
        "$ false",
        "$ echo Error: none\nError: none",
    ],
)
def test_a_wrong_example_fails(tmp_path, session):
    with pytest.raises(AssertionError):
        follow(f"```console\n{session}\n```", tmp_path, {})


def test_the_python_example(ingest, db, write, tmp_path, monkeypatch):
    write("id,zip,Qty\n1,10001,2\n2,10002,0\n", "january.csv")
    write("id,zip,Qty\n3,10003,1\n", "february.csv")
    monkeypatch.chdir(tmp_path)
    exec(BLOCK.search(read(DOCS / "reference" / "python.md"))["text"], {})
    assert db("select id, zip, quantity from orders order by 1") == [
        (1, "10001", 2),
        (3, "10003", 1),
    ]


def links(page):
    """Yield the file and the anchor of each relative link."""
    prose = re.sub(r"`[^`]*`", "code", BLOCK.sub("", read(page)))
    for target in re.findall(r"\]\(([^)\s]+)\)", prose):
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", read(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    broken = [
        f"{os.path.relpath(file, ROOT)}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_every_page_is_listed_in_the_readme_or_the_reference():
    indexes = (ROOT / "README.md", DOCS / "reference.md")
    listed = {file for index in indexes for file, _ in links(index)}
    assert {page.resolve() for page in PAGES[1:]} <= listed


def test_the_reference_page_is_current():
    script = [sys.executable, ROOT / "scripts" / "reference.py"]
    printed = subprocess.check_output(script, encoding="utf-8")
    assert printed == read(DOCS / "reference.md"), "run: make reference"
