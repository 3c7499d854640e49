"""A context for `learning_switch`, which imports it as a sibling."""


class AddressTable(dict):
    """Port numbers by datapath id and MAC address."""
