import io

import pytest

from everclass_core.blobs.files import Blobs
from everclass_core.settings import Settings
from everclass_serving.uploads.body import parts_of
from everclass_serving.uploads.intake import Intake


@pytest.fixture
def take(tmp_path):
    def take(body, content_type="", label=None, **limits):
        settings = Settings(**limits)
        intake = Intake(settings, Blobs(str(tmp_path / "blobs"), "test"), label)
        intake.take(lambda: parts_of(io.BytesIO(body), content_type, tmp_path))
        return intake

    return take
