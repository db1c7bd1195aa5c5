import re
import shlex
from pathlib import Path

import pytest
import typer.main

import nodule_data
from nodule_data.cli.main import app
from nodule_data.line.line_file import read_line_file

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GROUP = typer.main.get_command(app)
COMMANDS = {name: GROUP.get_command(None, name) for name in GROUP.list_commands(None)}


def examples(page):
    pattern = rf"(?:^(?: {{4}})?|`)nodule-data ((?:{'|'.join(COMMANDS)}) [^`\n]*)"
    return [shlex.split(line, comments=True) for line in re.findall(pattern, page.read_text("utf-8"), re.MULTILINE)]


def options(name):
    return {flag for param in COMMANDS[name].params for flag in (*param.opts, *param.secondary_opts) if flag[0] == "-"}


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_use_real_options_and_links_lead_somewhere(page):
    for name, *words in examples(page):
        assert {word for word in words if word.startswith("--")} <= options(name), (name, words)
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), (target, anchor)


def test_the_contents_list_every_page():
    contents = ROOT / "docs/README.md"
    assert set((ROOT / "docs").rglob("*.md")) - {target for target, _ in links(contents)} == {contents}


def test_the_line_files_can_be_read(tmp_path):
    found = [text for page in PAGES for text in re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)]
    assert found
    for text in found:
        (tmp_path / "line.toml").write_text(text, "utf-8")
        read_line_file(tmp_path / "line.toml")


def test_the_references_are_complete():
    sections = (ROOT / "docs/reference/commands.md").read_text(encoding="utf-8").split("## `nodule-data ")[1:]
    listed = {section.partition("`")[0]: set(re.findall(r"--[a-z0-9-]+", section)) for section in sections}
    assert set(listed) == set(COMMANDS)
    for name in COMMANDS:
        assert "--json" in options(name) and {flag for flag in options(name) if flag[1] == "-"} <= listed[name]
    page = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    for name in nodule_data.__all__:
        assert callable(getattr(nodule_data, name)) and f"`{name}" in page
