"""Any text as LaTeX that prints it, with no package and in any font encoding."""

import re
import unicodedata

from pylatexenc.latexencode import get_builtin_uni2latex_dict

# Beyond these, many of the library's macros need a package.
_KNOWN = re.compile(r"[ -ňŊ-ſΑ-Ωα-ω–—‘’“”•…€™←→∞≤≥≈≠]")  # noqa: RUF001
# LaTeX's default encoding lacks these.
_ONLY_IN_T1 = re.compile(r"\\(textquotedbl|guillemot[a-z]+|k|DH|dh|TH|th|DJ|dj|NG|ng)\b")
_MACROS: dict[str, str] = {
    **{chr(n): macro for n, macro in get_builtin_uni2latex_dict().items() if _KNOWN.match(chr(n))},
    # Braces keep these from being an argument of the `\\` or the rule before them.
    **{letter: letter for letter in "[*"},
    '"': r"\textquotedbl",
    "'": r"\textquotesingle",
    "`": r"\textasciigrave",
    **{letter: rf"\textcommabelow {base}" for letter, base in zip("ȘșȚț", "SsTt", strict=True)},
    "|": r"\textbar",
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{UPWARDS ARROW}": r"$\uparrow$",
    "\N{MINUS SIGN}": "$-$",
    "\N{TILDE OPERATOR}": r"$\sim$",
}
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"


def as_latex(text: str) -> str:
    """A character that pdflatex lacks is written as `\\uXXXX`, as in the figures."""
    parts = re.findall(f"[{_RAISED}]+|.", unicodedata.normalize("NFC", text), re.DOTALL)
    # TeX joins `--` and `,,` into one sign, and several spaces into one.
    return re.sub(r"([-, ])(?=\1)", r"\1{}", "".join(map(_of_one, parts)))


def _of_one(letter: str) -> str:
    if letter[0] in _RAISED:
        return rf"\textsuperscript{{{unicodedata.normalize('NFKC', letter)}}}"
    if letter == "\N{NO-BREAK SPACE}":
        return "~"
    if letter.isprintable() and (macro := _MACROS.get(letter)):
        font = r"\fontencoding{T1}\selectfont" * bool(_ONLY_IN_T1.match(macro))
        return macro if letter in "#$%&_{}\N{MINUS SIGN}" else f"{{{font}{macro}}}"
    return letter if " " <= letter <= "~" else as_latex(ascii(letter)[1:-1])
