import re

import simlab
from simlab.cli.reference import render_pages


def test_reference_has_fenced_examples_and_python_api():
    page = "".join(render_pages().values())
    code_blocks = re.findall(r"^```pycon\n(>>> .*?)\n```$", page, re.M | re.S)
    assert page.count(">>> ") == "".join(code_blocks).count(">>> ") > 0
    assert simlab.play.__doc__.strip().splitlines()[-1].strip() in "".join(code_blocks)
    assert [name for name in simlab.__all__ if f"## `simlab.{name}" not in page] == []
    assert "`simlab.play(scenario, learner=None, replicate=0, set=None)`" in page
    assert "### `Learner.predict(t, x)`" in page


def test_list_prints_doctest_verbatim(command, write):
    write(
        "mine.py",
        'class UserClass:\n    """One.\n\n    >>> [2 * 3,\n    ...  1]\n    [6, 1]\n    """',
    )
    assert "One.\n\n>>> [2 * 3,\n...  1]\n[6, 1]\n" in command("list", "mine.py:UserClass")[1]
