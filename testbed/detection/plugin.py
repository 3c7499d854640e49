"""The interface of a detection plug-in, which supports one kind of network."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from topologies.errors import InputError, create_choice_error
from topologies.parsing.class_loading import load_class

BUILTIN_PLUGINS = {"infiniband": "testbed.detection.infiniband:InfiniBand"}

type PluginResult = Mapping[str, tuple[str, str] | str]
"""For each worker, `(rack, host)` or the reason why it cannot be located."""


@runtime_checkable
class Plugin(Protocol):
    """The commands that inspect a network, and the parser of their output."""

    probe: str
    """A command for `sh` that prints what identifies a node. It runs in every worker."""
    survey: str
    """A command for `sh` that describes the whole network. It runs in one node."""

    def may_survey(self, answer: str) -> bool:
        """Return whether the node whose probe printed `answer` can probably run the survey."""

    def locate(self, survey: str, answers: Mapping[str, str]) -> PluginResult:
        """Join `survey` with each worker's answer. Raise InputError if `survey` is unusable."""


def load_plugin(name: str) -> Plugin:
    """Instantiate the plug-in `name`: a built-in one, or the user's as `module:Class`."""
    class_path = BUILTIN_PLUGINS.get(name.lower(), name)
    if ":" not in class_path:
        raise create_choice_error("plug-in", name, [*BUILTIN_PLUGINS, "MODULE:CLASS"])
    plugin = load_class("plug-in", class_path, object)()
    if not isinstance(plugin, Plugin):
        raise InputError(f"the plug-in {name!r} must define probe, survey, may_survey and locate")
    return plugin
