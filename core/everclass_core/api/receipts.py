"""The answer to an upload: its batch, and how the upload was read."""

from pydantic import Field

from everclass_core.records.catalog import Batch, Skipped
from everclass_core.records.jobs import JobWarning
from everclass_core.records.record import Record


class UploadWarning(Record):
    code: str = Field(description="For example `encoding`, where a text's encoding was assumed.")
    message: str


class LabelSource(Record):
    """Something in the upload that gave images their label or their split."""

    format: str = Field(description="For example `folders`, `table` or `CVAT`.")
    file: str | None = None
    column: str | None = Field(default=None, description="The one that holds the labels.")
    split_column: str | None = None
    ignored_columns: list[str] = Field(default=[])
    class_names: str | None = Field(default=None, description="What named its class numbers.")
    images: int = Field(description="How many it labelled; 0 if it only lists a split.")

    def describe(self) -> str:
        details = [
            self.file and self.format,
            self.column and f"column {self.column}",
            self.split_column and f"split by {self.split_column}",
            self.class_names and f"names from {self.class_names}",
            self.ignored_columns and f"ignored: {', '.join(self.ignored_columns)}",
        ]
        shown = "; ".join(each for each in details if isinstance(each, str) and each)
        what = f"Labels of {self.images} image{'s' * (self.images != 1)}"
        origin = f"{what if self.images else 'Split'} from {self.file or self.format}"
        return f"{origin} ({shown})." if shown else f"{origin}."


class ClassCount(Record):
    label: str
    train: int
    test: int


class Receipt(Batch):
    """The answer to an upload.

    In a dry run nothing is stored, `id` and `job` are 0, and the rest says what would happen.
    """

    dry_run: bool = False
    found: list[ClassCount] = Field(
        default=[], description="The labelled images by class and split, duplicates included."
    )
    duplicate_files: list[Skipped] = Field(
        default=[], description="The first 1,000 of `duplicates`, each with what it repeats."
    )
    sources: list[LabelSource] = Field(default=[])
    warnings: list[UploadWarning] = Field(default=[])
    job_warnings: list[JobWarning] = Field(
        default=[], description="Those that its job starts with."
    )
    expect: str | None = Field(
        default=None,
        description="Of a dry run: send it as `expect`, to store just this or nothing.",
    )
