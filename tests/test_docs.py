"""The manual's examples run and print the documented output, and its links resolve.

A page's fenced blocks run in order, in one empty directory: a block marked `file=NAME` is saved,
a `python` block is run, and so is each `$ simlab` line of a `console` block. A command must
succeed, unless its line ends in `# exits with 1`.

The lines under a command are its standard output, in a wide terminal. So is a `text` block that
directly follows a `console` or `python` block. A line `...` stands for omitted lines.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from simlab.cli.reference import render_pages

ROOT = Path(__file__).resolve().parent.parent
INDEX = ROOT / "docs/README.md"
MANUAL_PAGES = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", ROOT / "CONTRIBUTING.md", *MANUAL_PAGES]
BLOCK_PATTERN = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND_PATTERN = re.compile(r"^\$ simlab (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def has_examples(page):
    blocks = BLOCK_PATTERN.findall(page.read_text(encoding="utf-8"))
    return any(language in ("python", "console") for language, _, _ in blocks)


def find_linked_paths(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    return [(page.parent / target).resolve() for target in targets]


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def matches_expected(output, expected):
    """Compare `output` with `expected`, ignoring durations and the working directory's path."""

    def normalize_lines(text):
        text = re.sub(r"\b\d[\d.]* (?:ms|s|seconds)\b", "TIME", text.replace(f"{Path.cwd()}/", ""))
        return [line.rstrip() + "\n" for line in text.strip("\n").splitlines()]

    lines = normalize_lines(expected)
    pattern = "".join(r"(?:.*\n)+" if line == "...\n" else re.escape(line) for line in lines)
    return re.fullmatch(pattern, "".join(normalize_lines(output))) is not None


@pytest.mark.parametrize("page", [*filter(has_examples, PAGES)], ids=get_page_id)
def test_examples_print_documented_output(page, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    source, output, end, comparisons = page.read_text(encoding="utf-8"), None, 0, []
    for block in BLOCK_PATTERN.finditer(source):
        language, name, text = block.groups()
        last_output, output = None if source[end : block.start()].strip() else output, None
        end = block.end()
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text, encoding="utf-8")
        elif language == "python":
            process = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
            assert process.returncode == 0, process.stderr
            output = process.stdout
        elif language == "console":
            for line, expected in COMMAND_PATTERN.findall(text.replace("\\\n", "")):
                arguments = shlex.split(line.partition(" > ")[0], comments=True)
                status, output, errors = command(*arguments)
                assert status == line.endswith("# exits with 1"), line + output + errors
                comparisons += [(output, expected)] if expected.strip() else []
        elif language == "text":
            assert last_output is not None, (
                f"A `text` block must directly follow its command:\n{text}"
            )
            comparisons.append((last_output, text))
    mismatches = [pair for pair in comparisons if not matches_expected(*pair)]
    assert not mismatches, "\n".join(
        f"Actual:\n{actual}\nExpected:\n{expected}" for actual, expected in mismatches
    )


def test_output_matching_ignores_only_durations_paths_and_ellipses():
    output = f"regret 2.5  \nbound 3\nWrote {Path.cwd()}/results in 0.4 s\n"
    assert matches_expected(output, "regret 2.5\nbound 3\nWrote results in 12 s\n")
    assert matches_expected(output, "regret 2.5\n...\n")
    cases = ("regret 2.5\n", "regret 2.6\n...\n", "...\nregret 2.5\n...\n", "bound 3\n...\n")
    for expected in cases:
        assert not matches_expected(output, expected)


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_point_to_existing_files(page):
    assert [path for path in find_linked_paths(page) if not path.exists()] == []


def test_index_links_to_every_page():
    assert set(MANUAL_PAGES) - {INDEX} - set(find_linked_paths(INDEX)) == set()


def test_generated_reference_is_up_to_date():
    for name, page in render_pages().items():
        assert (ROOT / "docs/reference" / name).read_text("utf-8") == page, "run `make reference`"
