"""Fits a recipe to its data, before any work is done."""

from typing import Any

from rtaformer.core.config import ModelConfig, Recipe
from rtaformer.core.errors import InputError
from rtaformer.core.graph import SceneGraph
from rtaformer.core.preprocess import Given
from rtaformer.io import hub
from rtaformer.io.model_store import find_model, read_config
from rtaformer.modeling.pairs import source_of
from rtaformer.modeling.pairs.source import PairSource
from rtaformer.training.corpus import Corpus
from rtaformer.training.run import Run


def resolve(recipe: Recipe, corpus: Corpus, run: Run) -> Recipe:
    """Fill in what the data decides, and pin each pretrained part to a commit."""
    if recipe.model.detector and recipe.model.backbone.kind == "dinov2" and not recipe.train.fine_tunes:
        raise InputError("labels cannot teach DINOv2 to stand in for SigLIP; give --from starter-fast")
    if recipe.model.adapter:
        if not recipe.train.fine_tunes:
            raise InputError("model.adapter corrects a trained model, so give one with --from")
        corpus.join(read_config(find_model(recipe.train.start)).vocabulary)
    given = recipe.model.model_fields_set
    if "vocabulary" in given and recipe.model.vocabulary != corpus.vocabulary:
        raise InputError("model.vocabulary differs from the data's; put it in the data set's vocabulary.json")
    model: dict[str, Any] = recipe.model.model_dump() | {"vocabulary": corpus.vocabulary}
    if "interval" not in given:
        model["interval"] = corpus.interval() or recipe.model.interval
    if not recipe.model.task.gives_classes and (line := _with_other_subjects(corpus)):
        if not source_of(recipe.model).learns_subjects:
            name = line.subject_names[(line.classes[:, 0] != corpus.vocabulary.subject_class).argmax()]
            raise InputError(
                f"{line.origin}: has {name} as a subject, and this model calls every subject "
                f"{corpus.vocabulary.subject}; leave such pairs out, or train rtaformer-s"
            )
        model["names_subjects"] = True
    begun = run.description()["model"] if run.record.exists() else {}
    for key in ("backbone", "detector", "text_encoder"):
        part, earlier = model[key], begun.get(key)
        if part and earlier and part["id"] == earlier["id"] and not hub.is_commit(part["revision"]):
            part["revision"] = earlier["revision"]  # The branch may have moved since the run began.
        elif part:
            part["id"], part["revision"] = hub.pin(part["id"], part["revision"])
    return Recipe(model=ModelConfig.from_data(model), train=recipe.train)


def _with_other_subjects(corpus: Corpus) -> SceneGraph | None:
    lines = (line for data_set in corpus.sets for line in (*data_set.train, *data_set.val))
    return next((line for line in lines if (line.classes[:, 0] != corpus.vocabulary.subject_class).any()), None)


def unlearnable(source: PairSource, corpus: Corpus) -> str | None:
    """What part of the data a network with this source of pairs cannot learn from. Raises if that is all of it."""
    config, vocabulary = source.config, source.config.vocabulary
    lines = [line for data_set in corpus.sets for line in data_set.train]
    for line in (line for data_set in corpus.sets for line in (*data_set.train, *data_set.val)):
        if line.source:
            Given.of(line, config)  # to refuse now a frame with too many pairs

    labelled, findable = {int(index) for line in lines for index in line.objects}, source.findable()
    if unseen := [vocabulary.objects[index] for index in sorted(labelled) if not findable[index]]:
        message = f"this model's detector is frozen, and will never find {', '.join(unseen)}"
        if len(unseen) == len(labelled):
            raise InputError(f"{message}; name objects as COCO does, or train rtaformer-s")
        return f"Note: {message}."
    boxes_only = sum(line.source is None for line in lines)
    if boxes_only == len(lines) and (source.learns_classes or not source.prior):
        raise InputError("no training line has a source, and this model learns from pictures")
    if boxes_only and not source.prior:
        return f"Note: {boxes_only} lines have no source, and this model has no pair prior to learn from them."
    return None
