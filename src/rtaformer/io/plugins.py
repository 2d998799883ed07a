"""Other packages' modules. A recipe or a model names an entry point, so only installed code can ever run."""

from importlib.metadata import EntryPoint, entry_points
from typing import Any

from rtaformer.core.config import ModelConfig
from rtaformer.core.errors import InputError, suggest


def installed(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def _find(group: str, name: str) -> EntryPoint:
    found = {point.value: point for point in entry_points(group=group, name=name)}
    if len(found) > 1:
        raise InputError(f"several packages have a plug-in {name!r} ({', '.join(sorted(found))}); uninstall one")
    if not found:
        others = f", or {suggest(name, names)}" if (names := installed(group)) else ""
        raise InputError(f"the plug-in {name!r} is not installed. Install the package that adds it to {group}{others}")
    return found.popitem()[1]


def check_plugins(config: ModelConfig) -> None:
    for group, name in config.plugins.items():
        _find(group, name)


def load_plugin(group: str, name: str, base: type) -> Any:
    point = _find(group, name)
    try:
        plugin = point.load()
    except (ImportError, AttributeError) as error:
        raise InputError(f"the plug-in {name!r} cannot be loaded from {point.value}: {error}") from None
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise InputError(f"the plug-in {name!r}, {point.value}, is not a subclass of {base.__name__}")
    return plugin
