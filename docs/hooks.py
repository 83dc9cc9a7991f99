"""What the site needs beyond the pages as a repository shows them."""

import re

from latex2mathml.converter import convert


def on_page_markdown(markdown, **_):
    """Formulas become MathML, which needs no script. Links to files outside the manual become their names."""
    markdown = re.sub(r"(?ms)^```math\n(.*?)^```", lambda math: convert(math[1], display="block"), markdown)
    return re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", markdown)
