import re
import shlex
from pathlib import Path

import pytest
import typer.main

import nodule_data
from nodule_data.cli.main import app

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GROUP = typer.main.get_command(app)
COMMANDS = {name: GROUP.get_command(None, name) for name in GROUP.list_commands(None)}


def examples(page):
    pattern = rf"^(?: {{4}})?nodule-data ((?:{'|'.join(COMMANDS)}) .*)$"
    return [shlex.split(line, comments=True) for line in re.findall(pattern, page.read_text("utf-8"), re.MULTILINE)]


def options(name):
    return {flag for param in COMMANDS[name].params for flag in (*param.opts, *param.secondary_opts) if flag[0] == "-"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_real_options_and_links_lead_somewhere(page):
    for name, *words in examples(page):
        assert {word for word in words if word.startswith("--")} <= options(name), (name, words)
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_the_references_are_complete():
    sections = (ROOT / "docs/commands.md").read_text(encoding="utf-8").split("## `nodule-data ")[1:]
    listed = {section.partition("`")[0]: set(re.findall(r"--[a-z0-9-]+", section)) for section in sections}
    assert set(listed) == set(COMMANDS)
    for name in COMMANDS:
        assert "--json" in options(name) and {flag for flag in options(name) if flag[1] == "-"} <= listed[name]
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    for name in nodule_data.__all__:
        assert callable(getattr(nodule_data, name)) and f"`{name}" in page
