"""A recipe is a value: everything that decides what a phase learns. It imports no torch."""

import copy
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from everclass_core.errors import Invalid

BUILTIN = Path(__file__).with_name("builtin")
HUB_PREFIX = "hf-hub:"

Share = Annotated[float, Field(ge=0, le=1)]
Dtype = Literal["auto", "float32", "float16", "int8"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class BackboneSpec(Section):
    name: str
    weights: str = "pretrained"  # or "random", "hf-hub:OWNER/NAME@REVISION", or a file
    image_size: PositiveInt = 224
    trained_blocks: NonNegativeInt | Literal["all"] = 2
    patch_mean: bool = False  # with no trained block: the patch tokens' mean joins the embedding
    precision: Dtype = "auto"  # of the exported graphs; auto is float32, with variants
    options: dict[str, Any] = {}

    @property
    def pretrained(self) -> bool:
        return self.weights != "random"

    @property
    def as_exported(self) -> Self:
        """Equal for backbones whose graphs are the same."""
        return (
            self.model_copy(update={"precision": "float32"}) if self.precision == "auto" else self
        )


class Schedule(Section):
    first_epochs: NonNegativeInt
    later_epochs: NonNegativeInt
    first_warmup_epochs: NonNegativeFloat = 0
    later_warmup_epochs: NonNegativeFloat = 0
    # What the papers change by protocol. Only a benchmark knows its protocol in advance.
    later_epochs_after_small_start: PositiveInt | None = None
    epochs_for_steps_of_two: PositiveInt | None = None
    batch_size: PositiveInt
    backbone_lr: NonNegativeFloat
    head_lr: PositiveFloat
    later_lr_factor: NonNegativeFloat = 1
    weight_decay: NonNegativeFloat
    teacher_share: Share = 0
    compile: bool = False
    bfloat16: bool = False  # on a CPU that has it; a GPU that has it always uses it


class Augmentation(Section):
    token_share: Annotated[float, Field(gt=0, le=1)] = 1
    crop: Literal["none", "shift", "resized"] = "none"
    min_crop_area: Annotated[float, Field(gt=0, le=1)] = 0.08
    flip: bool = False
    policy: Literal["none", "auto-imagenet", "auto-cifar", "rand"] = "none"
    erasing: Share = 0
    mix: Literal["never", "first", "always"] = "never"
    label_smoothing: Share = 0
    later_drop_path: bool = True

    @property
    def changes_pixels(self) -> bool:
        choices = (self.crop, self.flip, self.policy, self.erasing, self.mix)
        return choices != ("none", False, "none", 0, "never")


class Distillation(Section):
    features: NonNegativeFloat = 0
    features_on: Literal["all", "exemplars"] = "all"
    attention: NonNegativeFloat = 0


class HeadSpec(Section):
    scale: PositiveFloat = 20
    imprint: bool = False
    freeze_old: bool = False
    logit_adjustment: NonNegativeFloat = 0
    start: Literal["trained", "discriminant", "class-means"] = "trained"
    shrinkage: Annotated[float, Field(gt=0, le=1)] = 0.3
    finetune_epochs: NonNegativeInt = 0
    finetune_lr: PositiveFloat = 2.5e-3
    finetune_steps: PositiveInt | Literal["all"] = "all"  # about this many at most


class Exemplars(Section):
    per_class: NonNegativeInt | Literal["all"] = 20
    total: PositiveInt | None = None  # when set, it replaces `per_class`

    def quota(self, classes: int) -> int | None:
        """How many images a class keeps; None for all of them."""
        if self.total is not None:
            return max(1, self.total // classes)
        return None if self.per_class == "all" else self.per_class


class Increment(Section):
    """What a step after the first may cost. The defaults are the papers': everything, always."""

    replay: PositiveInt | Literal["all"] = "all"
    adaptive: bool = False
    long_epochs_factor: PositiveInt = 1
    long_lr_factor: PositiveFloat = 1
    long_extra_epochs: NonNegativeInt = 0  # at most, while its validation improves
    embed: PositiveInt | Literal["all"] = "all"


class Recipe(Section):
    name: str
    seed: NonNegativeInt = 0
    backbone: BackboneSpec
    schedule: Schedule
    augmentation: Augmentation = Augmentation()
    distillation: Distillation = Distillation()
    head: HeadSpec = HeadSpec()
    exemplars: Exemplars = Exemplars()
    increment: Increment = Increment()

    @property
    def frozen(self) -> bool:
        return not (self.schedule.first_epochs or self.schedule.later_epochs)

    @model_validator(mode="after")
    def _something_to_train(self) -> Self:
        if self.backbone.trained_blocks == 0 and not self.frozen:
            raise ValueError("with no trained block, set both of the schedule's epochs to 0")
        if self.backbone.patch_mean and self.backbone.trained_blocks != 0:
            raise ValueError("backbone.patch_mean needs backbone.trained_blocks = 0")
        return self

    @model_validator(mode="after")
    def _heads_have_exemplars(self) -> Self:
        needs_them = self.head.finetune_epochs or self.head.start != "trained"
        if needs_them and self.exemplars.quota(1) == 0:
            raise ValueError(
                'with no exemplars, set head.finetune_epochs = 0 and head.start = "trained"'
            )
        return self


def names_a_file(weights: str) -> bool:
    return weights not in ("pretrained", "random") and not weights.startswith(HUB_PREFIX)


def builtin_names() -> list[str]:
    return sorted(path.stem for path in BUILTIN.glob("*.toml"))


def load_recipe(source: str | dict[str, Any], *, cuda: bool = False) -> Recipe:
    """Resolve a built-in name, a TOML file or its tables; with `cuda`, `[cuda.*]` applies too."""
    if isinstance(source, str):
        tables, shown = _resolve(source, Path(), cuda, seen=()), source
    else:
        tables = _extend(copy.deepcopy(source), Path("custom"), "default", cuda, seen=())
        shown = tables["name"]
    try:
        return Recipe.model_validate(tables)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'recipe'}: {fault['msg']}"
            for fault in error.errors()
        )
        raise Invalid(
            "bad_recipe", f"Fix the recipe {shown} (see docs/recipes.md): {faults}"
        ) from None


def _resolve(source: str, folder: Path, cuda: bool, seen: tuple[Path, ...]) -> dict[str, Any]:
    builtin = source in builtin_names()
    path = BUILTIN / f"{source}.toml" if builtin else (folder / source).resolve()
    if path in seen:
        raise Invalid("bad_recipe", f"The recipe {source} extends itself: change its `extends`.")
    return _extend(_read(path, source), path, None if builtin else "default", cuda, seen)


def _extend(
    tables: dict[str, Any], path: Path, usual_parent: str | None, cuda: bool, seen: tuple[Path, ...]
) -> dict[str, Any]:
    parent = tables.pop("extends", usual_parent)
    on_cuda = tables.pop("cuda", {})
    if cuda and isinstance(on_cuda, dict):
        tables = _merge(tables, on_cuda)
    inherited = _resolve(str(parent), path.parent, cuda, (*seen, path)) if parent else {}
    if isinstance(backbone := tables.get("backbone"), dict):
        weights = backbone.get("weights")
        if isinstance(weights, str) and names_a_file(weights):
            backbone["weights"] = str(path.parent / Path(weights).expanduser())
        replaced = inherited.get("backbone")
        if isinstance(replaced, dict) and backbone.get("name") not in (None, replaced.get("name")):
            replaced.pop("options", None)  # they were another model's arguments
    return _merge(inherited, {"name": path.stem} | tables)


def _read(path: Path, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError:
        raise Invalid(
            "bad_recipe",
            f"There is no recipe {source!r}: give a TOML file or one of "
            f"{', '.join(builtin_names())}.",
        ) from None
    except ValueError as error:
        raise Invalid("bad_recipe", f"Fix the TOML in {source}: {error}") from None


def _merge(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = _merge(under[key], value) if both_tables else value
    return merged
