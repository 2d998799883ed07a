"""The layers that have a row for each name of a vocabulary. They alone know its sizes, and which row is which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.config import ModelConfig
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary


@dataclass(frozen=True)
class Rows:
    """A row for each object or each predicate, and then `extra` ones that are no name, such as "no object"."""

    vocabulary: Vocabulary
    kind: Literal["objects", "predicates"]
    extra: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        return getattr(self.vocabulary, self.kind)

    def __len__(self) -> int:
        return len(self.names) + self.extra

    def shared_with(self, old: Vocabulary) -> dict[int, int]:
        """From each of these rows that another vocabulary has too, to its row there."""
        rows = {row: row for row in range(-self.extra, 0)}
        for row, name in enumerate(self.names):
            if self.kind == "objects":
                theirs = old.object_names.find(name)
            else:
                theirs = old.find_predicate(name, self.vocabulary.families[self.vocabulary.family_of[row]].name)
            if theirs is not None:
                rows[row] = theirs
        return rows


@runtime_checkable
class Inherits(Protocol):
    """A module whose weights depend on the vocabulary. Fine-tuning leaves it to choose what to keep."""

    def inherit(self, other: Self) -> None: ...


class _RowsAsWeights(nn.Module):
    rows: Rows

    def by_row(self) -> list[Tensor]:
        """Its weights, as views whose first axis runs over the rows."""
        return list(self.parameters())

    def inherit(self, other: Self) -> None:
        shared = self.rows.shared_with(other.rows.vocabulary)
        for ours, theirs in zip(self.by_row(), other.by_row(), strict=True):
            ours[list(shared)] = theirs[list(shared.values())].to(ours.device)


class LinearClassifier(_RowsAsWeights, nn.Linear):
    def __init__(self, width: int, rows: Rows) -> None:
        super().__init__(width, len(rows))
        self.rows = rows

    def assign(self, weight: Tensor, bias: Tensor) -> None:
        self.weight.copy_(weight)
        self.bias.copy_(bias)


class TextClassifier(nn.Module):
    """Makes each name's row from its text embedding, so a name that training never met has a row too."""

    def __init__(self, width: int, rows: Rows, text_width: int) -> None:
        super().__init__()
        self.rows = rows
        self.embeddings = nn.Parameter(torch.zeros(len(rows.names), text_width), requires_grad=False)
        """Stored with the model, which then never needs the text encoder."""
        self.projection = nn.Linear(text_width, width + 1)
        self.extra = nn.Parameter(torch.zeros(rows.extra, width + 1)) if rows.extra else None

    def forward(self, x: Tensor) -> Tensor:
        table = self.projection(self.embeddings)
        table = table if self.extra is None else torch.cat([table, self.extra])
        return functional.linear(x, table[:, :-1], table[:, -1])

    def embed_names(self, embed: Callable[[Sequence[str]], Tensor]) -> None:
        """All names point much the same way, so that is taken out: by a mean that no vocabulary changes."""
        typical = embed(Rows(ACTION_GENOME, self.rows.kind).names).mean(0)
        self.embeddings.copy_(functional.normalize(embed(self.rows.names) - typical))

    def assign(self, weight: Tensor, bias: Tensor) -> None:
        """The smallest projection that gives these rows."""
        table, named = torch.cat([weight, bias[:, None]], 1), len(self.rows.names)
        self.projection.weight.copy_((torch.linalg.pinv(self.embeddings, rtol=1e-4) @ table[:named]).T)
        self.projection.bias.zero_()
        if self.extra is not None:
            self.extra.copy_(table[named:])

    def inherit(self, other: Self) -> None:
        self.load_state_dict(other.state_dict() | {"embeddings": self.embeddings})


Classifier = LinearClassifier | TextClassifier


def object_classifier(config: ModelConfig, extra: int = 1) -> Classifier:
    """The extra row is "no object"."""
    return _classifier(config, Rows(config.vocabulary, "objects", extra))


def predicate_classifier(config: ModelConfig) -> Classifier:
    return _classifier(config, Rows(config.vocabulary, "predicates"))


def _classifier(config: ModelConfig, rows: Rows) -> Classifier:
    width, text = config.spatial.width, config.text_encoder
    return TextClassifier(width, rows, text.width) if text else LinearClassifier(width, rows)


class ClassEmbedding(_RowsAsWeights, nn.Embedding):
    """A classifier the other way round: from an object's class to a vector."""

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__(len(vocabulary.objects), width)
        nn.init.normal_(self.weight, std=0.1)
        self.rows = Rows(vocabulary, "objects")


class PredicateEmbedding(_RowsAsWeights, nn.Linear):
    """From every predicate's probability to a vector."""

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        super().__init__(len(vocabulary.predicates), width)
        self.rows = Rows(vocabulary, "predicates")

    def by_row(self) -> list[Tensor]:
        return [self.weight.T]

    def inherit(self, other: Self) -> None:
        super().inherit(other)
        self.bias.copy_(other.bias)
