"""Plain text in LaTeX: its escapes, its width and where it may break."""

import re
import unicodedata

_LONG_WORD = 24
_MATH_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega "
    "leq geq neq approx infty"
)
_LATEX_ESCAPES = str.maketrans(
    {
        **{char: "\\" + char for char in "&%$#_{}"},
        # After a row's closing \\ these would be read as its arguments.
        **{char: f"{{{char}}}" for char in "[]*"},
        **{
            char: rf"$\{name}$"
            for char, name in zip(
                "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≠≈∞", _MATH_COMMANDS.split(), strict=True
            )
        },
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "−": "$-$",
    }
)


_POINTS = {
    " .,:;[]|fijlI-": 3.4,
    "()rst": 3.7,
    "0123456789acegoz*/": 4.7,
    "bdhknpquvxySJ_": 5.2,
    "ABCDEFGHKLNOPQRTUVXYZ<>+=w": 7.3,
    "m%": 7.8,
}


def escape_latex(text: str) -> str:
    """Text that LaTeX sets as typed."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    with_minus_signs = re.sub(r"(?<![^\s(\[])-(?=\d)", "−", text)
    # Two hyphens in a row would be set as one dash.
    return re.sub(r"-(?=-)", "-{}", with_minus_signs.translate(_LATEX_ESCAPES))


def pieces_of(word: str) -> list[str]:
    """A long formula or name may be broken after an operator."""
    return re.split(r"(?<=[+*:,_])(?=\D)", word) if len(word) > _LONG_WORD else [word]


def breakable(text: str) -> str:
    """Escaped text whose long words may be broken."""
    words = (map(escape_latex, pieces_of(word)) for word in text.split())
    return " ".join(map(r"\allowbreak{}".join, words))


def points(text: str) -> float:
    """No less than the width of a text in small Computer Modern."""
    return sum(next((w for chars, w in _POINTS.items() if c in chars), 9.6) for c in text)
