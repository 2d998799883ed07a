"""The layers that have a row for each name of a vocabulary. They alone know its sizes, and which row is which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, Self, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtaformer.core.config import ModelConfig
from rtaformer.core.phrases import ACTION, SYNONYMS, TEMPLATES, synonyms
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary
from rtaformer.modeling.layers import product

Encode = Callable[[Sequence[str]], Tensor]
SCALE = 100
"""From a cosine to a logit, about as SigLIP has it."""


@dataclass(frozen=True)
class Rows:
    """A row for each object, class or predicate, and then `extra` ones that are no name, such as "no object"."""

    vocabulary: Vocabulary
    kind: Literal["objects", "classes", "predicates"]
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
            elif self.kind == "classes":
                theirs = old.class_names.find(name)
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


class NamedByText(_RowsAsWeights):
    """Holds each name's text embeddings. They are stored with the model, which then never needs the text encoder."""

    def __init__(self, rows: Rows, *shape: int) -> None:
        super().__init__()
        self.rows = rows
        self.embeddings = nn.Parameter(torch.zeros(len(rows.names), *shape), requires_grad=False)

    def embed_names(self, encoder: Encode) -> None:
        """Those that it has not inherited."""
        if new := [row for row, value in enumerate(self.embeddings) if not value.any()]:
            self.embeddings[new] = self.embed([self.rows.names[row] for row in new], encoder).to(self.embeddings.device)

    def embed(self, names: Sequence[str], encoder: Encode) -> Tensor:
        raise NotImplementedError

    def inherit(self, other: Self) -> None:
        self.load_state_dict(other.state_dict() | {"embeddings": self.embeddings})
        shared = {row: theirs for row, theirs in self.rows.shared_with(other.rows.vocabulary).items() if row >= 0}
        self.embeddings[list(shared)] = other.embeddings[list(shared.values())].to(self.embeddings.device)


class Phrases(NamedByText):
    """[C, synonyms, templates, width]: each object, in each of the phrases of `core.phrases`."""

    def __init__(self, vocabulary: Vocabulary, text_width: int) -> None:
        super().__init__(Rows(vocabulary, "objects"), SYNONYMS, len(TEMPLATES), text_width)

    def embed(self, names: Sequence[str], encoder: Encode) -> Tensor:
        phrases = [template.format(word) for name in names for word in synonyms(name) for template in TEMPLATES]
        return encoder(phrases).reshape(len(names), *self.embeddings.shape[1:])

    def forward(self, images: Tensor, templates: int = len(TEMPLATES)) -> Tensor:
        """Embeddings [B, M, width] to the logits [B, M, C, templates] of each object's best synonym."""
        phrases = self.embeddings[:, :, :templates]
        cosines = product(images, phrases.flatten(0, 2).T)
        return SCALE * cosines.reshape(images.shape[0], -1, *phrases.shape[:3]).amax(3)


class Actions(NamedByText):
    """[P, width]: each predicate, as something that a person does."""

    def __init__(self, vocabulary: Vocabulary, text_width: int) -> None:
        super().__init__(Rows(vocabulary, "predicates"), text_width)

    def embed(self, names: Sequence[str], encoder: Encode) -> Tensor:
        return encoder([ACTION.format(name.replace("_", " ")) for name in names])

    def forward(self, images: Tensor) -> Tensor:
        return SCALE * product(images, self.embeddings.T)


class TextClassifier(NamedByText):
    """Makes each name's row from its text embedding, so a name that training never met has a row too."""

    def __init__(self, width: int, rows: Rows, text_width: int) -> None:
        super().__init__(rows, text_width)
        self.projection = nn.Linear(text_width, width + 1)
        self.extra = nn.Parameter(torch.zeros(rows.extra, width + 1)) if rows.extra else None

    def forward(self, x: Tensor) -> Tensor:
        table = self.projection(self.embeddings)
        table = table if self.extra is None else torch.cat([table, self.extra])
        return functional.linear(x, table[:, :-1], table[:, -1])

    def embed(self, names: Sequence[str], encoder: Encode) -> Tensor:
        """All names point much the same way, so that is taken out: by a mean that no vocabulary changes."""

        def plain(names: Sequence[str]) -> Tensor:
            return functional.normalize(torch.stack([encoder(synonyms(name)).mean(0) for name in names]))

        return functional.normalize(plain(names) - plain(Rows(ACTION_GENOME, self.rows.kind).names).mean(0))

    def assign(self, weight: Tensor, bias: Tensor) -> None:
        """The smallest projection that gives these rows."""
        table, named = torch.cat([weight, bias[:, None]], 1), len(self.rows.names)
        self.projection.weight.copy_((torch.linalg.pinv(self.embeddings, rtol=1e-4) @ table[:named]).T)
        self.projection.bias.zero_()
        if self.extra is not None:
            self.extra.copy_(table[named:])


Classifier = LinearClassifier | TextClassifier


def object_classifier(config: ModelConfig, extra: int = 1) -> Classifier:
    """The extra row is "no object"."""
    return _classifier(config, Rows(config.vocabulary, "objects", extra))


def subject_classifier(config: ModelConfig) -> Classifier | None:
    return _classifier(config, Rows(config.vocabulary, "classes")) if config.names_subjects else None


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
