import re

import pytest

from tests.rig import ROOT
from wireprune.settings.schema import INSTRUCTION_TOOLS, Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_every_setting_and_default_tool_is_documented():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")

    assert [name for name in Settings.model_fields if f"| `{name}` |" not in page] == []
    assert [tool for tool in INSTRUCTION_TOOLS if f"`{tool}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
