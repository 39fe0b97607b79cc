"""How messages name options."""

import ast
import re
from pathlib import Path

import foldwise
from foldwise.tables._errors import command, naming_flags, option


def test_flags_are_named_only_inside_the_context():
    with naming_flags():
        assert option("missing", "-200") == "--missing=-200"
        assert option("overwrite", True) == "--overwrite"
        assert command("inspect", "read_table") == "foldwise inspect"
    assert option("overwrite", True) == "overwrite=True"
    assert command("inspect", "read_table") == "foldwise.read_table()"


def test_no_message_below_the_command_line_spells_a_flag_itself():
    root = Path(foldwise.__file__).parent
    for path in [*root.glob("study/**/*.py"), *root.glob("tables/**/*.py")]:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert not re.search("--[a-z]", str(node.value)), f"{path}:{node.lineno}"
