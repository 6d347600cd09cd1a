import pytest

from wireprune.model.history import Kind, Part
from wireprune.pruning.planning.instructions import is_instruction
from wireprune.settings import Settings


def is_spared(name, arguments, **settings):
    return is_instruction(Part(Kind.CALL, name=name, arguments=arguments), Settings(**settings))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read", {"path": "skills/deploy/SKILL.md"}),
        ("Read", {"file_path": "/home/me/my project/CLAUDE.md", "limit": 200}),
        ("read_file", {"absolute_path": "C:\\work\\agents.md"}),
        ("str_replace_based_edit_tool", {"command": "view", "path": "my skills/SKILL.md"}),
        ("mcp__research__read_file", {"files": [{"path": "AGENTS.md:1-400"}]}),
        ("bash", {"command": "cat < AGENTS.md"}),
        ("read_many_files", {"paths": ["a.py", "AGENTS.md"]}),
        ("exec_command", {"cmd": "cd x && sed -n '1,200p' .codex/skills/a/SKILL.md"}),
        ("shell", {"command": ["bash", "-lc", "cat AGENTS.md"]}),
        ("exec", 'const out = await tools.exec_command({cmd: "cat AGENTS.md"});\ntext(out);'),
    ],
)
def test_a_read_of_an_instruction_file_is_spared(name, arguments):
    assert is_spared(name, arguments)
    assert not is_spared(name, arguments, instruction_files=[])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read", {"path": "NOT_AGENTS.md"}),
        ("read", {"path": "SKILL.md.bak"}),
        ("Write", {"file_path": "CLAUDE.md", "content": "x"}),
        ("grep", {"pattern": "AGENTS.md", "path": "."}),
        ("bash", {"command": "git log -p -- docs/AGENTS.md"}),
        ("bash", {"command": "cat big.log > AGENTS.md"}),
    ],
)
def test_a_mention_is_not(name, arguments):
    assert not is_spared(name, arguments)


def test_the_list_takes_globs():
    assert is_spared("read", {"path": "x/.cursor/rules/a.mdc"}, instruction_files=["*/.cursor/rules/*"])
