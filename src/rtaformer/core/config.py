"""Every setting of a network and of its training. The defaults are `rtaformer-s` as published.

"Ours" marks a value that the paper does not give. Sizes that are not marked are OED's.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import jiter
from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from rtaformer.core.errors import InputError
from rtaformer.core.protocols import Task
from rtaformer.core.schema import Strict
from rtaformer.core.vocabulary import ACTION_GENOME, Vocabulary, name_key


def _typed(value: Any) -> Any:
    """A recipe's values come as text, and a plug-in's have no schema to say which are numbers."""
    if isinstance(value, dict):
        return {key: _typed(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    with suppress(ValueError):
        return jiter.from_json(value.lower().encode(), allow_inf_nan=False) if isinstance(value, str) else value
    return value


Options = Annotated[dict[str, JsonValue], AfterValidator(_typed)]
Share = Annotated[float, Field(gt=0, le=1)]
Chance = Annotated[float, Field(ge=0, lt=1)]
Layers = Annotated[int, Field(ge=0, le=64)]
Width = Annotated[int, Field(gt=0, le=16384)]
Side = Annotated[int, Field(ge=28, le=4096)]
Plugin = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]

PAIRS, TEMPORAL = "rtaformer.pairs", "rtaformer.temporal"


class PretrainedConfig(Strict):
    id: str
    """A Hugging Face id, or a folder with `config.json` and `model.safetensors`."""
    revision: str | None = Field(default=None, pattern=r"^\w[\w./-]*$")
    """A branch, tag or commit of that id. Training replaces it with the commit that it used."""


class BackboneConfig(PretrainedConfig):
    kind: Literal["dinov2", "detr", "siglip"] = "dinov2"
    """`detr` is DETR's ResNet-50 and encoder. Unless boxes are given, its frozen decoder detects them.
    With a `detector`, `siglip` or its student `dinov2` reads a crop around each person."""
    id: str = "facebook/dinov2-small"
    width: Width = 384
    depth: Layers = 12
    layers: tuple[PositiveInt, ...] = ()
    """The DINOv2 layers, counted from 1, whose tokens are read side by side. None named means the last."""

    @property
    def multiple(self) -> int:
        """Each side of a picture must be a multiple of this; DINOv2 would drop the rest unseen."""
        return {"dinov2": 14, "siglip": 16, "detr": 1}[self.kind]


class TextEncoderConfig(PretrainedConfig):
    """A SigLIP, whose text tower embeds the vocabulary's names once, when training starts. Not in the paper."""

    id: str = "google/siglip-base-patch16-224"
    width: Width = 768


class PictureConfig(Strict):
    size: tuple[Side, Side] = (448, 448)
    """Width and height. Ours, after UNO."""
    keep_aspect: bool = False
    """Keep each picture's shape, at the area of `size`, instead of stretching it."""


class DetectorConfig(PretrainedConfig):
    """A DETR that runs before the network and proposes boxes, unless the user brings their own. Not in the paper."""

    id: str = "facebook/detr-resnet-50"
    size: tuple[Side, Side] = (480, 360)
    """It reads each picture at this area."""
    people: int = Field(default=6, gt=0, le=64)
    """The most people a frame. Each takes an equal share of the queries, and a pass of the backbone."""


class SpatialConfig(Strict):
    width: Width = 256
    heads: PositiveInt = 8
    feedforward: Width = 2048
    dropout: Chance = 0.1
    queries: int = Field(default=100, gt=0, le=2000)
    encoder_layers: Layers = 6
    pair_layers: Layers = Field(default=6, gt=0)
    relation_layers: Layers = 6
    relation_feedforward: Width = 2048

    # For small models that start from noise. DETR's layout needs hundreds of epochs.
    pre_norm: bool = False
    """A layer's norms come before its blocks."""
    learned_queries: bool = False
    """Pair queries start from learned content, and relation queries from their pair's, in place of zero. That
    content alone tells one index from another, so SSIA can then be met without the picture."""
    add_positions: bool = False
    """Tokens carry their positions in their values too."""

    plugin: Plugin | None = None
    """An installed package's source of pairs, in place of ours: an entry point's name in the group `PAIRS`."""
    options: Options = Field(default_factory=dict)
    """For it to read."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.width % self.heads or self.width % 4:
            raise ValueError(f"width {self.width} must be a multiple of 4 and of heads ({self.heads})")
        return self


class PriorConfig(Strict):
    """The pair prior, which reads boxes and no pixels. Not in the paper."""

    width: Width = 128
    dropout: Chance = 0.1
    ground: str | None = None
    """An object that the detector lacks and that lies under people, such as the floor."""


class TemporalConfig(Strict):
    streams: Literal["both", "relation", "joint"] = "both"
    """`both` is DTA, `relation` leaves boxes and classes as they are, `joint` is OED's double-width stream."""
    keep: tuple[Share, ...] = Field(default=(0.8, 0.5, 0.3), min_length=1, max_length=64)
    """One layer each: the share of the reference queries that it reads."""
    feedforward: Width = 2048
    injection: Literal["gated", "raw", "direction", "none"] = "gated"
    """`gated` is full TADI; the others are the paper's ablations."""
    saliency: NonNegativeFloat = 1.0
    """λ, the weight of displacement in the relation stream's ranking. Ours."""
    past: int = Field(default=4, ge=0, le=256)
    future: int = Field(default=4, ge=0, le=256)
    """References come from this many frames on each side; `future: 0` is causal. Ours, after OED."""
    shuffle: bool = False
    """A control: TADI injects the displacement of another query in another frame. Trust and saliency stay true."""

    # Beyond the paper, and off in its presets.
    align: bool = False
    """Subtract the previous frame's query that holds the same pair, whatever its index."""
    change_head: bool = False
    """Predict which families changed, and gate the injection by that."""
    track: bool = False
    """Blend each prediction with its own pair's in the two reference frames, by learned weights."""

    plugin: Plugin | None = None
    """An installed package's module, in place of TADI and DTA: an entry point's name in the group `TEMPORAL`."""
    options: Options = Field(default_factory=dict)
    """For it to read."""


class SmoothingConfig(Strict):
    """Gaussian weights over time, along each person, for a model with a detector. Not in the paper."""

    objects: PositiveFloat = 2.0
    predicates: PositiveFloat = 0.6
    """Their standard deviations, in seconds."""
    looks: float = Field(default=3.0, ge=1, le=100)
    """Nearby frames are much alike, so together they count as at most this many independent looks at a thing."""
    plain: tuple[str, ...] = ("floor",)
    """Objects that nothing hides. Many faint sightings of one do not add up: its frames count as one look."""
    past: int = Field(default=12, ge=0, le=256)
    future: int = Field(default=4, ge=0, le=256)
    """It reads this many sampled frames on each side; `future: 0` is causal."""


class PaceConfig(Strict):
    """Which frames a model with a detector may skip, carrying the last result over. Not in the paper."""

    tracked: int = Field(default=1, ge=0, le=256)
    within: PositiveFloat = 0.75
    """After a frame that was read, its boxes are tracked through at most this many more, within these seconds."""
    still: NonNegativeFloat = 30.0
    """The most seconds for which a scene in which nothing changes goes unread."""


class ModelConfig(Strict):
    task: Task = Task.SGDET
    """With `sgcls` or `predcls`, the pairs are made of given boxes."""
    backbone: BackboneConfig = BackboneConfig()
    detector: DetectorConfig | None = None
    picture: PictureConfig = PictureConfig()
    spatial: SpatialConfig = SpatialConfig()
    prior: PriorConfig | None = None
    text_encoder: TextEncoderConfig | None = None
    """With one, objects and predicates are classified by the text embeddings of their names."""
    temporal: TemporalConfig | None = TemporalConfig()
    smoothing: SmoothingConfig | None = None
    pace: PaceConfig | None = None
    adapter: bool = False
    """For fine-tuning a model with a detector: it keeps all its names, and only corrections for each are trained."""
    interval: PositiveFloat = 0.5
    """Seconds between sampled frames. Unless a recipe sets it, training measures it from the labels."""
    vocabulary: Vocabulary = ACTION_GENOME
    """Training takes it from the data."""
    names_subjects: bool = False
    """It has a classifier for subjects too. Training gives it one if the labels' subjects are of several classes."""

    @property
    def plugins(self) -> dict[str, str]:
        """The entry points that it names, by their group."""
        named = {PAIRS: self.spatial.plugin, TEMPORAL: self.temporal.plugin if self.temporal else None}
        return {group: name for group, name in named.items() if name}

    @property
    def pair_source(self) -> str:
        """Its name in `modeling.pairs.SOURCES`, unless a plug-in takes its place."""
        if self.detector:
            return "proposed"
        return "given" if self.task.gives_boxes else "detected" if self.backbone.kind == "detr" else "learned"

    def with_objects(self, names: Sequence[str]) -> Self:
        """Its vocabulary with these objects too. One that it has already stays as it is."""
        if names and not self.detector:
            raise InputError("this model finds only the objects that it was trained on; starter takes any name")
        for index, name in enumerate(names):
            if not name_key(name):
                raise InputError(f"object name {index + 1} is empty")
            if name_key(name) in map(name_key, names[:index]):
                raise InputError(f"the object {name.strip()!r} is named twice")
        new = [name.strip() for name in names if self.vocabulary.object_names.find(name) is None]
        vocabulary = self.vocabulary.model_dump() | {"objects": (*self.vocabulary.objects, *new)}
        return self.model_copy(update={"vocabulary": Vocabulary.from_data(vocabulary)})

    def check_takes_boxes(self) -> None:
        if not self.detector:
            raise InputError("this model finds its own boxes, and cannot take yours; starter can")

    def check_task(self, task: str) -> None:
        """A model that takes its boxes from a detector can take them from labels too."""
        if task != self.task and not self.detector:
            use = f"Give --task {self.task} with the labels" if self.task.gives_boxes else "Leave --task out"
            raise InputError(
                f"this model was trained for {self.task}, not {task}. {use}, or train one with --task {task}"
            )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.backbone.kind == ("detr" if self.detector else "siglip"):
            raise ValueError("a siglip backbone needs a detector, and a detr backbone takes none")
        if self.adapter and not self.detector:
            raise ValueError("only a model with a detector takes an adapter")
        if (self.smoothing or self.pace) and not self.detector:
            raise ValueError("smoothing and pace follow the people that a detector finds, so they need one")
        if self.detector:
            if self.task.gives_boxes:
                raise ValueError("a model with a detector serves all three tasks, so train it without --task")
            if self.prior or not self.text_encoder or self.picture.keep_aspect or self.backbone.layers:
                raise ValueError("a detector needs a text_encoder, and no prior, keep_aspect or backbone.layers")
            if self.backbone.kind == "siglip" and self.picture.size != (224, 224):
                raise ValueError("a siglip backbone needs pictures of [224, 224]")
            if self.spatial.queries % self.detector.people or self.spatial.queries < 16 * self.detector.people:
                raise ValueError(
                    "spatial.queries must be 16 or more for each of detector.people, and the same for each"
                )
        if self.pair_source == "detected":
            if self.prior is None:
                raise ValueError("a detr backbone needs a prior, which chooses each object's subject")
            if self.temporal and self.temporal.streams != "relation":
                raise ValueError("a detr backbone's boxes are frozen, so temporal.streams must be 'relation'")
        if self.backbone.kind == "dinov2":
            if self.backbone.width % 64:
                raise ValueError("backbone.width must be a multiple of 64")
            if any(layer > self.backbone.depth for layer in self.backbone.layers):
                raise ValueError("backbone.layers must be within backbone.depth")
            if any(side % self.backbone.multiple for side in self.picture.size):
                raise ValueError("picture.size must be multiples of 14, DINOv2's patch")
            if self.prior and self.prior.ground:
                raise ValueError("prior.ground is only for a detr backbone")
        if self.spatial.relation_layers == 0 and (self.prior is None or self.temporal):
            raise ValueError("with no relation layers a model needs a prior and can have no temporal part")
        return self


class LossConfig(Strict):
    """Weights of the losses. All but SSIA's and the change head's are OED's."""

    object: NonNegativeFloat = 1.0
    no_object: PositiveFloat = 0.1
    box: NonNegativeFloat = 2.5
    giou: NonNegativeFloat = 1.0
    predicate: NonNegativeFloat = 2.0
    focal_gamma: NonNegativeFloat = 2.0
    ssia: NonNegativeFloat = 0.1
    ssia_temperature: PositiveFloat = 0.1
    ssia_iou: Chance = 0.3
    change: NonNegativeFloat = 1.0
    object_balance: NonNegativeFloat = 0.0
    predicate_balance: NonNegativeFloat = 0.0
    """For a model with a detector. At 0 a rare name is seldom said, and at 1 its rarity does not count against it."""


class AugmentConfig(Strict):
    flip: bool = True
    crop: Share = 1.0
    """The least share of each side that a crop keeps."""
    colour: Chance = 0.0
    """Brightness, contrast and saturation change by up to this share."""
    degrade: bool = False
    """Make pictures look like home video: small, dark, blurred, noisy and compressed."""
    given: bool = False
    """For a model with a detector: every third view has the label's boxes in its place, and only those have the
    label's idle pairs. It then proposes what is in use, and can still say of a given box that it is not."""


class PhaseConfig(Strict):
    steps: NonNegativeInt = 64_000
    batch: PositiveInt = 32
    """Key frames a step, over all processes. In phase one each comes with the frame before it."""
    accumulate: PositiveInt | None = None
    """Split each process's share of the batch into this many passes. With none, as many as memory calls for."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-4
    weight_decay: NonNegativeFloat = 1e-4
    warmup: Chance = 0.01
    decay: float = Field(default=0.25, ge=0, le=1)
    """The shares of the steps over which the rate rises at the start, and falls at the end."""
    views: PositiveInt | None = None
    """Fix this many views of each video (the first is unchanged) and cache what the frozen part makes of
    them. With none, every step augments afresh and nothing is cached."""


class TrainConfig(Strict):
    seed: int = Field(default=0, ge=0, lt=2**64)
    start: str = "auto"
    """`detr` (a warm start), `random`, or a model to fine-tune. `auto` is `detr` wherever its weights fit."""
    warm_frames: PositiveInt = 300
    """How many training frames the warm start fits its projection on."""
    spatial: PhaseConfig = PhaseConfig()
    temporal: PhaseConfig = PhaseConfig(steps=88_000, batch=8, views=1)
    hold_out: Chance = 0.0
    """This share of the training videos is kept from phase one, and phase two learns from it alone. It then meets
    the mistakes that it will have to mend, which frames that phase one has fitted do not show."""
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()
    clip_norm: PositiveFloat = 0.1
    prior_batch: PositiveInt = 64
    """Label lines a step for the pair prior."""
    validations: NonNegativeInt = 10
    """How many times each phase is scored on `val`. The best weights are kept."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """`auto` is bfloat16 on a CUDA device that has it, and float32 elsewhere."""
    compile: bool = False
    """Run the encoder and the backbone through `torch.compile`."""
    half: bool = False
    """Store the finished weights in half precision."""

    @property
    def fine_tunes(self) -> bool:
        return self.start not in ("auto", "detr", "random")


class Recipe(Strict):
    model: ModelConfig = ModelConfig()
    train: TrainConfig = TrainConfig()
