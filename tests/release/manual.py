"""Finds what the Python of a manual uses, and checks that against today's slhlab without running it."""

import ast
import inspect
import json
import re
from contextlib import suppress


def options_of(command, name="slhlab"):
    """The options of a command, and of each below it."""
    found = {name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}}
    for word, below in getattr(command, "commands", {}).items():
        found |= options_of(below, f"{name} {word}")
    return found


def as_page(path):
    """The text of a page, or a notebook written as one."""
    text = path.read_text("utf-8")
    if path.suffix != ".ipynb":
        return text
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
    return "\n\n".join(f"```python\n{source}\n```" if kind == "code" else source for kind, source in cells)


def check_python(page):
    """Fail unless the names that come from slhlab exist and take the arguments shown, also in the prose."""
    names = {}
    trees = [ast.parse(code) for code in re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)]
    for node in [node for tree in trees for node in tree.body]:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("slhlab"):
            exec(ast.unparse(node), names)
    for quoted in re.findall(r"`([^`\n]+)`", page):
        with suppress(SyntaxError):
            if "(" in quoted:
                trees.append(ast.parse(quoted))

    def resolve(node):
        if isinstance(node, ast.Attribute) and (owner := resolve(node.value)) is not None:
            return getattr(owner, node.attr)
        return names.get(node.id) if isinstance(node, ast.Name) else None

    for node in [node for tree in trees for node in ast.walk(tree)]:
        resolve(node)
        if isinstance(node, ast.Call) and (called := resolve(node.func)):
            inspect.signature(called).bind(*node.args, **{each.arg: each for each in node.keywords})
