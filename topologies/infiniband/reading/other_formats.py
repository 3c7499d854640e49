"""Recognize the fabric files that users mistake for an `ibnetdiscover` dump."""

import re

from topologies.errors import InputError

HEAD_LENGTH = 100_000
"""A format shows within this many characters. A search of a large YAML file would take seconds."""

_RUN_IBNETDISCOVER = "run `ibnetdiscover` on a host of the fabric, and pass its output"
_LINE_STARTS = {
    "an ibsim net file": r'(?:Switch|Hca|Ca|Rt)[ \t]+\d+[ \t]+"(?![SHR]-[0-9a-f]+")',
    "ibqueryerrors output": r"Link info:.{0,200}\)==>",
    "ibhosts, ibswitches or `ibnetdiscover -l` output": r"(?:Ca|Switch)[ \t]+: 0x\w+ ports \d",
    "ibstat output": r"CA '\w+'$",
    "a forwarding table": r"Unicast lids \[|\w*dump_ucast_routes: Switch",
    "an ibdiagnet link list": r"\{ (?:CA|SW)\S* Ports:",
    "an ibdiagnet database": r"START_NODES$",
    "a Slurm topology.conf": r"SwitchName=",
}
_HINTS = {
    "an ibsim net file": "load it into ibsim, and pass the output of `ibsim-run ibnetdiscover`"
}


def reject_other_formats(text: str) -> None:
    """Raise InputError, with the format's name, if `text` is in a known unsupported format."""
    for name, line_start in _LINE_STARTS.items():
        if re.search(rf"(?mi)^[ \t>]*+(?!#)(?:{line_start})", text[:HEAD_LENGTH]):
            hint = _HINTS.get(name, _RUN_IBNETDISCOVER)
            raise InputError(f"the input is {name}; expected an ibnetdiscover dump or YAML: {hint}")
