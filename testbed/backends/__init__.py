"""The back ends that run trials. `protocol.Backend` is their interface."""
