"""Plants a change in a source, however that is laid out or commented."""

import re


def replace_code(text, old, new):
    """Replace the one place outside comments that has the words and signs of `old`."""
    code = r"(?:\s|//[^\n]*\n)*".join(map(re.escape, re.findall(r"\w+|\S", old)))
    (found,) = [each for each in re.finditer(rf"({code})|//[^\n]*", text) if each[1]]
    return text[: found.start()] + new.strip() + text[found.end() :]
