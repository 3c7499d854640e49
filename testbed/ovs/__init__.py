"""The `ovs` data plane: Open vSwitch, programmed over OpenFlow 1.3 by an os-ken controller."""
