"""Rendering of table.tex, which needs booktabs and graphicx, and escaping of text for LaTeX."""

import re
import textwrap
import unicodedata

from simlab.core.errors import escape_unprintable
from simlab.report.text_tables import COLUMN_GAP, TextTable

_PAGE_WIDTH_INCHES = 6.5
_CHARACTERS_PER_INCH = 18
r"""The number of digits per inch at size \small, when the table is shrunk by a ninth."""
_MIN_BLOCK_COLUMNS = 6
"""The number of learners kept in one block, even if the table must shrink."""
_SYMBOL_COMMANDS = (
    "±pm ≤leq ≥geq √surd ∞infty ≈approx ℓell ×times ·cdot ÷div ≠neq ≡equiv ∼sim ∝propto →to ←gets "
    "↔leftrightarrow ↑uparrow ↓downarrow ∈in ∂partial ∇nabla ∑Sigma ∏Pi ∗ast ⋆star ‖Vert ≪ll ≫gg "
    "ϵepsilon ϕphi ςvarsigma µmu ∆Delta"
)
"""Words that consist of a symbol followed by the name of its LaTeX command."""
_SUPPORTED_CHARACTERS = "ßæÆœŒøØłŁı–—‘’“”¡¿"
_ACCENTS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
"""The combining accents that LaTeX's default fonts support."""
_ACCENT_COMMANDS = "`'^~=u.\"rHvc"
_ESCAPES = {
    **{word[0]: f"$\\{word[1:]}$" for word in _SYMBOL_COMMANDS.split()},
    **{character: f"\\{character}" for character in "&%#_"},
    # These forms avoid the text symbol font, which many installations have only as Type 3.
    **{character: f"$\\{character}$" for character in "{}"},
    **{character: f"${character}$" for character in "<>|*"},
    "$": r"\char36{}",
    "\\": r"$\backslash$",
    "^": r"\^{}",
    "~": r"$\sim$",
    "°": r"$^\circ$",
    "…": r"\ldots{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "−": "$-$",
    "ο": "o",
}


def escape_latex(text: str) -> str:
    r"""Escape `text` so that LaTeX typesets it literally.

    >>> print(escape_latex("ε_1: -2 ± 1%"))
    $\epsilon$\_1: $-$2 $\pm$ 1\%
    """
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", text)))
    escaped = re.sub("-(?=-)", "-{}", escaped)  # LaTeX would join two hyphens into a dash.
    return re.sub(r"(?<![\w}$])-(?=\d)", "$-$", escaped)


def _escape_character(character: str) -> str:
    if character not in _ESCAPES and ("α" <= character <= "ω" or character in "ΓΔΘΛΞΠΣΥΦΨΩ"):
        letter = unicodedata.name(character).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{letter.title() if character.isupper() else letter}$"
    if character in _ESCAPES or character in _SUPPORTED_CHARACTERS or " " <= character <= "~":
        return _ESCAPES.get(character, character)
    if character.isspace():
        return character if character == "\n" else " "
    base, *accents = list(unicodedata.normalize("NFD", character))
    if base.isascii() and accents and set(accents) <= set(_ACCENTS):
        letter = rf"\{base}" if base in "ij" and accents != ["\u0327"] else base
        for accent in accents:
            letter = rf"\{_ACCENT_COMMANDS[_ACCENTS.index(accent)]}{{{letter}}}"
        return letter
    if (normalized := unicodedata.normalize("NFKC", character)) != character:
        kind = unicodedata.decomposition(character).partition(" ")[0]
        command = {"<sub>": r"\textsubscript", "<super>": r"\textsuperscript"}.get(kind, "")
        return f"{command}{{{escape_latex(normalized)}}}"
    code = f"[U+{ord(character):04X}]"
    if not character.isprintable():
        return code
    # XeLaTeX and LuaLaTeX accept any character, but pdflatex fails on an unsupported one.
    return rf"\ifdefined\Umathcode {character}\else{code}\fi{{}}"


def render_latex_table(table: TextTable, width: float | None, bold: bool = False) -> str:
    """Render `table` as LaTeX that fits `width` inches. With `bold`, the best entries are bold.

    If it is too wide, intervals move below their means, and then the columns split into blocks.
    """
    max_width = int((width or _PAGE_WIDTH_INCHES) * _CHARACTERS_PER_INCH)
    key_count = table.key_count
    entries = [
        [[re.sub(r"\binf\b", "∞", text) if n >= key_count else text] for n, text in enumerate(row)]
        for row in table.rows
    ]
    titles = [*map(_format_key, table.headers[:key_count]), *table.headers[key_count:]]
    if len(table.split_columns(_compute_column_widths(titles, entries), max_width)) > 1:
        for entry_row in entries:
            entry_row[key_count:] = [re.split(" (?=±)", text) for (text,) in entry_row[key_count:]]
    widths = _compute_column_widths(titles, entries)
    blocks = table.split_columns(widths, max_width, _MIN_BLOCK_COLUMNS)
    alignments = "l" * key_count + "r" * (len(titles) - key_count)
    full_width = sum(map(max, widths, map(len, titles), strict=False)) + COLUMN_GAP * len(titles)
    headers = []
    for title, size, alignment in zip(titles, widths, alignments, strict=True):
        title_lines = [title] if full_width <= max_width else _wrap_title(title, size)
        headers.append(_stack_lines([*map(escape_latex, title_lines)], alignment, "b"))
    rows = [
        [_format_entry(texts, bold and (r, n) in table.best_entries) for n, texts in enumerate(row)]
        for r, row in enumerate(entries)
    ]
    comments = [table.title, *["The least mean is in bold."] * bold, *table.notes]
    lines = [f"% {escape_unprintable(line)}" for text in comments for line in text.splitlines()]
    lines += [
        r"{\small\setlength{\tabcolsep}{4pt}%",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\begin{tabular}{@{}" + alignments[: max(map(len, blocks))] + "@{}}",
    ]
    for block in blocks:
        # The braces stop LaTeX from parsing a leading [ as an argument of the preceding \\.
        top, *body = (
            " & ".join(f"{{{row[n]}}}" for n in block) + r" \\" for row in (headers, *rows)
        )
        lines += [r"\toprule" if block is blocks[0] else r"\midrule", top, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}}", ""])


def _format_key(key: str) -> str:
    return re.sub("[_.]", " ", key.removeprefix("learners."))


def _wrap_title(title: str, width: int) -> list[str]:
    """Wrap `title` to `width` characters, at spaces and after underscores."""
    lines = textwrap.wrap(title.replace("_", "_ "), width, break_long_words=False)
    return [line.replace("_ ", "_") for line in lines] or [""]


def _compute_column_widths(titles: list[str], entries: list[list[list[str]]]) -> list[int]:
    """Return each column's width in characters, with `titles` wrapped at every break point."""
    columns = zip([_wrap_title(title, 1) for title in titles], *entries, strict=True)
    return [max(len(line) for lines in column for line in lines) for column in columns]


def _format_entry(texts: list[str], is_bold: bool) -> str:
    first, *others = map(escape_latex, texts)
    lines = [rf"\bfseries\boldmath {first}" if is_bold else first]
    return _stack_lines(lines + [rf"\scriptsize {text}" for text in others], "r", "t")


def _stack_lines(lines: list[str], alignment: str, anchor: str) -> str:
    if len(lines) == 1:
        return lines[0]
    inner = r"\\[-2pt]".join(f"{{{line}}}" for line in lines)
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{inner}\end{{tabular}}"
