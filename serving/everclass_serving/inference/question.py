"""What a request to classify asks, beside its images."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from everclass_core.api.boxes import Box, parse_box
from everclass_core.errors import Invalid, TooLarge
from everclass_core.labels import trim

MAX_BOXES = 100
MAX_ALSO = 16
MAX_CLASSES = 40_000


class Question(BaseModel):
    top_k: Annotated[int, Field(ge=1)] = 5
    classes: tuple[Annotated[str, AfterValidator(trim)], ...] = Field(
        default_factory=tuple,
        min_length=1,
        max_length=MAX_CLASSES,
        description="Answer only with these.",
    )
    box: tuple[str, ...] = Field(
        default=(),
        description="A region to classify: left,top,right,bottom in pixels of the upright image.",
    )
    version: int | None = Field(default=None, ge=1, le=10**9, description="Any kept version.")
    explain: bool = Field(default=False, description="Give the nearest stored images.")
    embedding: bool = Field(default=False, description="Give the embedding.")
    also: tuple[str, ...] = Field(
        default=(), max_length=MAX_ALSO, description="Other classifiers that answer too."
    )

    def boxes(self, max_pixels: int) -> list[Box]:
        if len(self.box) > MAX_BOXES:
            raise TooLarge("too_large", f"Send at most {MAX_BOXES} boxes in one request.")
        boxes = [parse_box(each) for each in self.box]
        area = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
        if len(boxes) > 1 and area > max_pixels:
            raise TooLarge(
                "too_many_pixels",
                f"The boxes come to over {max_pixels} pixels: send fewer, or raise "
                "EVERCLASS_MAX_IMAGE_PIXELS.",
            )
        return boxes


def parse_question(values: Mapping[str, Any]) -> Question:
    try:
        return Question.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Invalid("bad_request", f"{fault['loc'][0]}: {fault['msg']}.") from None
