"""The examples on a page of the manual."""

import re
import shlex


def blocks(page, language):
    return re.findall(f"(?s)```{language}\n(.*?)```", page.read_text())


def check_commands(page, folder, run):
    """Save the page's Python files in a folder, and check what each of its commands prints.

    ``run`` takes the arguments after ``vocaleval``, and returns the standard output.
    """
    for code in blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", code):
            (folder / name[1]).write_text(code)
    commands = blocks(page, "console")
    assert commands
    for block in commands:
        command, shown = block.removeprefix("$ vocaleval ").split("\n", 1)
        printed = re.sub(" +\n", "\n", run(*shlex.split(command)))
        pattern = re.escape(shown).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, printed, re.DOTALL), printed
