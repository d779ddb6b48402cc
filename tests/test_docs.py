"""The docs' examples run, in order, and print what their comments show; there, "..." stands for any text.

A block whose fence names a file becomes that file. The curl examples run in cluster/test_http.py.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from packshot.client import Client
from packshot.client.cli import main
from packshot.client.synthetic import packshot, photo_of
from packshot.proto.filters import read_filter

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKSHOTS = ["tea.jpg", "oats.jpg", "soap.jpg", "rice.jpg", "tea/front.jpg", "tea/back.jpg", "range.jpg"]


@pytest.fixture
def files_of_the_examples(products, shots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(products, "products")
    files = {name: (products / f"sku-{seed}.jpg").read_bytes() for seed, name in enumerate(PACKSHOTS)}
    files |= {f"photos/{seed}.jpg": shots[seed].jpeg() for seed in (1, 2)}
    files |= {"front.jpg": files["oats.jpg"], "photo.jpg": shots[0].jpeg()}
    for name, content in (files | {"photos/other.jpg": photo_of(packshot(100), 100).jpeg()}).items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    with Client.open("catalog", model="none") as shop:  # made here, so that no example downloads the model
        shop.delete(shop.add("first", "tea.jpg").product_id)


def assert_shows(output, shown):
    assert re.search(".*".join(map(re.escape, shown.split("..."))), output, re.DOTALL), output


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/loading.md", "docs/updating.md"])
def test_the_examples_run(page, files_of_the_examples, capsys):
    text = (ROOT / page).read_text().replace('"/shop/', f'"{Path.cwd()}/')
    ran = 0
    for language, name, block in re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if name:
            Path(name).write_text(block)
        elif language == "python":
            exec(block, {})
            assert_shows(capsys.readouterr().out, "...".join(re.findall("^# (.*)", block, re.MULTILINE)))
        elif language == "sh":
            for command, shown in re.findall(r"^packshot (?!serve)(.*)\n(?:# (.*))?", block, re.MULTILINE):
                result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
                assert result.exit_code == shown.startswith("Error:"), command + result.output
                assert_shows(result.output, shown)
                ran += 1
    assert ran >= 2


def test_the_table_of_filters_holds_valid_ones():
    filters = re.findall(r"^\| `(\{.*?\})` \|", (ROOT / "docs/updating.md").read_text(), re.MULTILINE)
    assert len([read_filter(each) for each in filters]) >= 7


def test_every_option_is_documented():
    text = (ROOT / "docs/usage.md").read_text() + (ROOT / "docs/cluster.md").read_text()
    commands = [*main.commands.values(), *main.commands["cluster"].commands.values()]
    options = {
        name for command in commands for each in command.params for name in each.opts if name[0] == "-"
    }
    assert options - set(re.findall(r"--[a-z-]+", text)) == set()


def test_links_to_sections_lead_to_them():
    for page in PAGES:
        for target, section in re.findall(r"\]\(([\w/.]*)#([\w-]+)\)", page.read_text()):
            headings = re.findall(
                r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE
            )
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert section in anchors, f"{page.name}: {target}#{section}"
