"""Regular expressions for the output of the InfiniBand tools."""

import re

EXTERNAL_PORT = r"(?:\[ext~N\])?"


def compile_pattern(text: str) -> re.Pattern[str]:
    """Compile `text`, in which `~` is any white space, `N` a number and `G` a GUID."""
    for short, long in (("~", r"\s*+"), ("N", "[0-9]{1,5}+"), ("G", "[0-9a-f]{1,16}+")):
        text = text.replace(short, long)
    return re.compile(text, re.IGNORECASE | re.ASCII)
