"""The checks of an emulated trial that need more than a threshold."""
