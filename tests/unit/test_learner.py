import pytest
import torch

from everclass_core.errors import Invalid
from everclass_training.learning.phases.checkpoint import Checkpoint, tensors_of
from everclass_training.learning.phases.planning import Plan
from everclass_training.learning.progress import silent
from tests.support.learning import PLAIN_PIXELS, Pupil

PLAIN_FINETUNING = """
[exemplars]
per_class = 0
[distillation]
features = 0
attention = 0
[head]
finetune_epochs = 0
logit_adjustment = 0
freeze_old = false
imprint = false
"""


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("method", ["vitil", "d3former"])
def test_a_method_remembers_what_plain_finetuning_forgets(tmp_path, method):
    def accuracies(name, overrides):
        longer = "[schedule]\nbackbone_lr = 5e-4\nfirst_epochs = 15\nlater_epochs = 8\n"
        pupil = Pupil(tmp_path / name, method, f"{longer}{PLAIN_PIXELS}{overrides}")
        pupil.learn([0, 1, 2])
        pupil.learn([3, 4])
        return pupil.accuracy([0, 1, 2]), pupil.accuracy([3, 4])

    (old, new), (plain_old, _) = accuracies("method", ""), accuracies("plain", PLAIN_FINETUNING)
    assert old > plain_old + 0.2
    assert new > 0.4


def test_distillation_holds_embeddings_in_place(tmp_path):
    def drift(weight):
        overrides = f"[distillation]\nfeatures = {weight}\n[augmentation]\ntoken_share = 1"
        pupil = Pupil(tmp_path / str(weight), "default", overrides)
        pupil.learn([0, 1])
        rows = pupil.inputs.rows(list(pupil.images([0, 1, 2], split="test")), silent)
        before = rows.embed(pupil.learner.backbone.top, "", silent)
        pupil.learn([2])
        after = rows.embed(pupil.learner.backbone.top, "", silent)
        return 1 - torch.cosine_similarity(before, after).mean()

    assert drift(30) < drift(0) / 2


def test_a_later_phase_reads_only_new_images_and_exemplars(tmp_path):
    pupil = Pupil(tmp_path, "vitil")
    pupil.learn([0, 1])
    exemplars = {key for keys in pupil.learner.exemplars.values() for key in keys}
    pupil.read.clear()
    pupil.learn([2])
    assert len(exemplars) == 10
    assert set(pupil.read) == exemplars | pupil.images([2]).keys()


def test_the_trunk_stays_frozen_and_sees_each_image_once(tmp_path):
    pupil = Pupil(tmp_path, "default")
    trunk, top = tensors_of(pupil.learner.backbone.trunk), tensors_of(pupil.learner.backbone.top)
    pupil.learn([0, 1])
    pupil.learn([2])
    assert len(pupil.read) == len(set(pupil.read)) == 90
    assert same(trunk, tensors_of(pupil.learner.backbone.trunk))
    assert not same(top, tensors_of(pupil.learner.backbone.top))


@pytest.mark.parametrize("method", ["default", "vitil"])
def test_reading_from_disk_learns_the_same_weights(tmp_path, method):
    pupils = [Pupil(tmp_path / str(budget), method, memory_budget=budget) for budget in (0, 2**30)]
    for pupil in pupils:
        pupil.learn([0, 1], slice(8))
    assert same(*(pupil.learner.tensors() for pupil in pupils))


@pytest.mark.parametrize("method", ["default", "vitil", "d3former"])
def test_an_interrupted_phase_resumes_to_the_same_weights(tmp_path, method):
    def second_phase(report, checkpoint=None):
        pupil = Pupil(tmp_path, method, "[increment]\nadaptive = false")
        pupil.learn([0, 1], slice(8))
        pupil.learn([2], slice(22), report=report, checkpoint=checkpoint)
        return pupil.learner.tensors()

    def interrupt(stage, done, total, loss=None):
        if stage == "training" and done == 5:
            raise KeyboardInterrupt

    steps = []
    checkpoint = Checkpoint(tmp_path / "checkpoint", min_interval=0)
    with pytest.raises(KeyboardInterrupt):
        second_phase(interrupt, checkpoint)
    resumed = second_phase(
        lambda stage, done, _, loss=None: steps.append((stage, done, loss)), checkpoint
    )
    assert [done for stage, done, loss in steps if stage == "training" and not loss] == [4, 5, 6, 7]
    assert [done for _, done, loss in steps if loss] == [6, 8]
    assert same(resumed, second_phase(silent))


def test_old_rows_stay_frozen_when_the_recipe_says_so(tmp_path):
    pupil = Pupil(tmp_path, "d3former")
    pupil.learn([0, 1], slice(8))
    before = pupil.learner.head.weight.detach().clone()
    pupil.learn([2], slice(8))
    assert torch.equal(pupil.learner.head.weight[:2], before)


def test_a_fixed_total_shortens_each_list_from_its_end(tmp_path):
    pupil = Pupil(tmp_path, "vitil", "[exemplars]\ntotal = 12")
    pupil.learn([0, 1], slice(8))
    before = dict(pupil.learner.exemplars)
    pupil.learn([2, 3], slice(8))
    assert [len(keys) for keys in before.values()] == [6, 6]
    assert [pupil.learner.exemplars[digit] for digit in (0, 1)] == [before[0][:3], before[1][:3]]


def test_more_images_of_a_known_class_compete_for_its_exemplars(tmp_path):
    pupil = Pupil(tmp_path, "default")
    pupil.learn([0, 1], slice(2))
    pupil.learn([1], slice(2, 20))
    assert {digit: len(keys) for digit, keys in pupil.learner.exemplars.items()} == {0: 2, 1: 5}
    assert pupil.learned.head.weight.shape[0] == 2


def test_training_only_the_first_phase_leaves_the_top_alone(tmp_path):
    pupil = Pupil(tmp_path, "default", "[schedule]\nlater_epochs = 0")
    pupil.learn([0, 1])
    before = tensors_of(pupil.learner.backbone.top)
    pupil.learn([2])
    assert same(before, tensors_of(pupil.learner.backbone.top))
    assert pupil.learned.head.weight.shape[0] == 3


def test_a_frozen_trunk_under_augmented_pixels_as_on_a_gpu(tmp_path):
    crops = '[augmentation]\ncrop = "resized"\nmin_crop_area = 0.8'
    # The tiny recipe's rate is high already.
    pupil = Pupil(tmp_path, "default", crops)
    pupil.learn([0, 1])
    pupil.learn([2])
    assert not list(tmp_path.rglob("activations"))
    assert pupil.accuracy([0, 1, 2]) > 0.6


def test_a_loss_that_is_not_finite_stops_the_phase(tmp_path):
    pupil = Pupil(tmp_path, "vitil", "[schedule]\nbackbone_lr = 1e30")
    with pytest.raises(Invalid, match="lower the recipe's learning rates"):
        pupil.learn([0, 1])


def test_a_planned_phase_runs_the_top_on_a_bounded_number_of_old_images(tmp_path):
    def images_run(old_classes):
        budget = "[increment]\nreplay = 6\nembed = 3\nadaptive = false"
        pupil = Pupil(
            tmp_path / str(old_classes), "default", f"[schedule]\nfirst_epochs = 1\n{budget}"
        )
        pupil.learn(range(old_classes), slice(6))
        counts = []
        pupil.learner.backbone.top.blocks.register_forward_hook(
            lambda _, inputs, output: counts.append(len(output))
        )
        pupil.learn([9], slice(6))
        assert len(pupil.learned.embeddings.carried) == 5 * old_classes - 6 - 3
        assert pupil.learned.head.weight.shape[0] == old_classes + 1
        return sum(counts)

    assert images_run(3) == images_run(9)


def test_a_class_that_came_without_a_phase_gets_its_row_in_the_next(tmp_path):
    pupil = Pupil(tmp_path, "default")
    pupil.learn([0, 1])
    before = pupil.learner.tensors()
    pupil.learn([2], plan=Plan(phase="none", reason=""))
    assert same(before, pupil.learner.tensors())
    assert (pupil.learner.phases, len(pupil.learned.head.weight)) == (1, 3)
    pupil.learn([3])
    assert (pupil.learner.phases, len(pupil.learner.head.weight)) == (2, 4)


def test_the_row_of_a_class_that_is_not_replayed_stays_as_it_is(tmp_path):
    pupil = Pupil(tmp_path, "default")
    pupil.learn([0, 1], slice(8))
    before = pupil.learner.head.weight.detach().clone()
    pupil.learn(
        [2], slice(8), plan=Plan(phase="short", reason="", replay=pupil.learner.exemplars[1])
    )
    unchanged = [
        torch.equal(*rows) for rows in zip(pupil.learner.head.weight, before, strict=False)
    ]
    assert unchanged == [True, False]
