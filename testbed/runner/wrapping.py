"""Print paragraphs at the width of the terminal."""

import shutil
import textwrap

MAX_WIDTH = 100


def print_wrapped(text: str, bullet: str = "") -> None:
    """Print `text` after `bullet`. No word is split, so that a name or a host list can be copied."""
    width = min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH)
    indents = bullet, " " * len(bullet)
    wrapper = textwrap.TextWrapper(width, *indents, break_long_words=False, break_on_hyphens=False)
    print(wrapper.fill(text))
