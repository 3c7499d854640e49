from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import pytest

IMPORTS = """
import os, re, signal, subprocess, sys, time
from functools import partial
from pathlib import Path
from mininet.clean import cleanup
from mininet.cli import CLI
from mininet.link import Intf, TCLink
from mininet.net import Mininet
from mininet.node import *
from mininet.nodelib import LinuxBridge
from mininet.topo import LinearTopo, SingleSwitchTopo
from mininet.util import dumpNodeConnections, fixLimits, quietRun
"""


@pytest.fixture
def write_script():
    """Return a function that writes `source` after the usual imports, to a file that all can read."""
    with TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)

        def write(source, name="script.py", imports=IMPORTS):
            path = Path(directory, name)
            path.write_text(imports + dedent(source))
            return path

        yield write
