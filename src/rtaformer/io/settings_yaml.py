"""Reads YAML as people mean it, and refuses quickly what would take for ever."""

import re
from collections.abc import Container
from typing import Any, ClassVar

import yaml

from rtaformer.core.errors import InputError

MAX_CHARACTERS, MAX_VALUES, MAX_DEPTH = 1_000_000, 50_000, 32
_NULL = "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    """Leaves values as text, for the schema to convert: YAML 1.1 would read 0100 as 64, and `no` as false."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def __init__(self, text: str, sections: Container[str]) -> None:
        super().__init__(text)
        self.sections = sections
        self.depth = self.values = 0
        self.sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """An alias counts as all that it stands for."""
        line, is_alias = self.peek_event().start_mark.line + 1, self.check_event(yaml.AliasEvent)
        if self.depth == MAX_DEPTH:
            raise InputError(f"line {line}: nested more than {MAX_DEPTH} deep, so not settings")
        self.depth, before = self.depth + 1, self.values
        node = super().compose_node(parent, index)
        self.depth -= 1
        self.values += self.sizes.get(node, MAX_VALUES) if is_alias else 1  # One inside itself has no size yet.
        if self.values > MAX_VALUES:
            raise InputError(f"line {line}: more than {MAX_VALUES:,} values with its aliases written out")
        self.sizes.setdefault(node, self.values - before)
        return node

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        """PyYAML would make a key with nothing after it null, and let a repeated key win."""
        node, seen, kept = super().compose_mapping_node(anchor), set(), []
        for key, value in node.value:
            name, line = key.value if isinstance(key, yaml.ScalarNode) else key, key.start_mark.line + 1
            if name in seen:
                raise InputError(f"line {line}: {name} is given twice")
            seen.add(name)
            if (value.tag, value.value) != (_NULL, ""):
                kept.append((key, value))
            elif name not in self.sections:
                raise InputError(f"line {line}: {name} has no value; give one, or null")
        node.value = kept
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # from a tag such as !!int
            raise InputError(f"line {node.start_mark.line + 1}: not a valid {node.tag.split(':')[-1]}") from None


for _tag, _pattern in {
    _NULL: r"~|null|Null|NULL|",
    "tag:yaml.org,2002:merge": r"<<",
    "tag:yaml.org,2002:int": r"0x[0-9a-fA-F]+",
    "tag:yaml.org,2002:float": r"[-+]?\d+(\.\d*)?[eE][-+]?\d+",  # so that 1e4 can be a number of steps
}.items():
    _Loader.add_implicit_resolver(_tag, re.compile(f"(?:{_pattern})$"), None)


def parse_yaml(text: str, sections: Container[str]) -> Any:
    """The keys in `sections` may be empty, as when their lines are commented out, and then say nothing."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"longer than {MAX_CHARACTERS:,} characters, so not settings")
    try:
        return _Loader(text, sections).get_single_data()
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{line}not valid YAML ({error.problem})") from None
    except yaml.YAMLError:
        raise InputError("not valid YAML (it holds control characters)") from None
