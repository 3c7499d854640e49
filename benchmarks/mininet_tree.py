"""A plain Mininet script that starts and stops a tree of 64 hosts.

Its arguments are the depth, the fanout, the datapath, and `ping` or `none`. With `ping`, it waits for
the switches to connect and pings across the tree. Run it only through `mininet_script.py`, which
isolates stock Mininet in separate namespaces.
"""

import sys
from functools import partial

from mininet.net import Mininet
from mininet.node import Controller, OVSSwitch
from mininet.topolib import TreeTopo

depth, fanout, datapath, check = sys.argv[1:]
switch = partial(OVSSwitch, datapath=datapath, batch=True)
net = Mininet(TreeTopo(int(depth), int(fanout)), switch, controller=Controller)
net.start()
loss_percent = 0
if check == "ping":
    net.waitConnected()
    loss_percent = net.ping([net.hosts[0], net.hosts[-1]], timeout=5)
net.stop()
sys.exit(loss_percent != 0)
