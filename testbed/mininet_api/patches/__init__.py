"""Changes to Mininet's classes that make them work in a sandbox, without a process for each step.

They apply in place, because Mininet and users' subclasses call base classes by name, as in
`Node.__init__(self)`, which would bypass a subclass. Importing a module applies its changes.
"""

from testbed.mininet_api.patches.patching import import_mininet

import_mininet()
