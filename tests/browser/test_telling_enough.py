"""Lists are whole, figures name their basis, rows can be chosen from, and warnings show why."""

import re

import pytest
from playwright.sync_api import expect

from everclass_core.records.jobs import PhasePlan
from everclass_core.records.scores import Accuracies, Accuracy
from tests.support.browser import accept_preview, press, row_of
from tests.support.lanes import Lanes
from tests.support.pictures import photos, write_files
from tests.support.service import client_of_own_service

pytestmark = pytest.mark.browser


class TestNothingIsCutOff:
    def test_a_receipt_names_every_file_and_outlasts_a_reload(self, page, client, tmp_path):
        (old,), (new,) = photos("red", [0]).values(), photos("red", [300]).values()
        files = {f"red/note-{n}.txt": b"text" for n in range(8)}
        files |= {"red/again.png": old, "red/new.png": new, "red/twin.png": new}
        page.goto(client.url)
        page.locator("#folder-input").set_input_files(write_files(tmp_path / "shelf", files))
        accept_preview(page)
        for _ in ("as it comes", "after a reload"):
            expect(page.locator("#receipt")).to_contain_text("2 already here, 8 skipped")
            for name in files:
                expect(page.locator("#receipt").get_by_text(name).first).to_be_visible()
            page.reload()

        page.goto(f"{client.url}/#history")
        press(row_of(page, "Batch 3"), "Details")
        expect(page.locator("dialog")).to_contain_text("note-7.txt")
        expect(page.locator("dialog")).to_contain_text("red/0: batch 1 sent it first")

    def test_the_first_of_sixty_batches_can_be_withdrawn(self, page, client, lanes, index):
        for _ in range(58):
            lanes.upload(red=1)
        page.goto(f"{client.url}/#history")
        batches = page.locator("#batches")
        expect(batches).to_contain_text("of 60")
        press(batches, "Show more")
        expect(batches).to_contain_text("16 of 60")
        press(batches, "Show all")
        press(row_of(page, "Batch 2"), "Withdraw")
        press(page.locator("dialog"), "Withdraw")
        expect(row_of(page, "Batch 2")).to_contain_text("set aside")
        expect(row_of(page, "Batch 1")).to_contain_text("Withdraw")
        assert index.batches[2].state == "aside"


class TestAFigureSaysWhatItRestsOn:
    @staticmethod
    def score(index, **by_version):
        evaluations = {
            int(name[1:]): index.evaluations[int(name[1:])].but(
                accuracy=Accuracies(old=accuracy, new=accuracy)
            )
            for name, accuracy in by_version.items()
        }
        index.transact(lambda tx: tx.evaluations.put(evaluations))

    def test_the_chart_joins_only_like_figures_and_hides_none(self, page, client, index):
        few = Accuracy(value=1, n=2, source="upload")
        self.score(index, v1=few, v2=few, v3=few, v4=Accuracy(value=0.3, n=10, source="test"))
        page.goto(client.url)
        expect(page.locator("#chart .old circle")).to_have_count(4)
        dots = page.locator("#chart circle").evaluate_all(
            "all => all.map((dot) => JSON.stringify(dot.getBoundingClientRect()))"
        )
        heights = page.locator("#chart polyline").evaluate_all(
            "all => all.map((line) => line.getBBox().height)"
        )
        assert set(heights) == {0}, "a line falls from the upload photos to the test photos"
        assert len(set(dots)) == 8
        expect(page.locator("#chart svg.old")).to_contain_text(re.compile("21.*22.*23.*104"))

    def test_photos_of_both_kinds_are_not_all_called_upload_photos(
        self, page, client, lanes, index
    ):
        lanes.upload("test", red=29)
        lanes.quick()
        page.goto(client.url)
        tile = page.locator("#tiles .card").nth(1)
        expect(tile).to_contain_text("100.0%")
        expect(tile).to_contain_text("of 29 test and 3 upload photos, optimistic")
        self.score(index, v4=Accuracy(value=1, n=32, source="upload"))  # as 939b562 stored it
        expect(tile).to_contain_text("of 32 photos, some or all from uploads")


class TestARowSaysEnough:
    def test_batches_and_their_withdrawal_name_classes(self, page, client):
        client.rename_class("blue", "navy")
        page.goto(f"{client.url}/#history")
        expect(page.locator("#batches")).to_contain_text("40 images of red and green")
        press(row_of(page, "Batch 2"), "Withdraw")
        expect(page.locator("dialog")).to_contain_text("The model loses 1 class:navy")

    def test_versions_say_why_they_are_not_live(self, page, client, lanes):
        lanes.upload(crimson=("red", 20), lime=("green", 20), navy=("blue", 20))
        lanes.upload("test", red=60, green=60, blue=60)
        lanes.quick()
        (rejected,) = [each for each in client.models() if each.rejected]
        client.withdraw(3)
        client.pause()
        lanes.upload(yellow=20)
        lanes.quick()
        page.goto(f"{client.url}/#history")
        expect(page.locator("#versions")).to_contain_text(rejected.rejected)
        expect(page.locator("#versions .rows > *").first).to_contain_text("waits to be promoted")
        expect(row_of(page, "Version 2")).not_to_contain_text("waits")

    def test_a_promotion_names_its_losses_and_the_number_that_goes_live(self, page, client):
        client.rename_class("red", "crimson")
        page.goto(f"{client.url}/#history")
        page.locator("#versions").get_by_role("button", name="Promote").nth(2).click()
        dialog = page.locator("dialog")
        expect(dialog).to_contain_text("It does not know 1 live class:blue")
        expect(dialog).to_contain_text("Batch 2: 20 images of blue")
        expect(dialog).to_contain_text("goes live under a new number")
        expect(row_of(page, "Version 2")).to_contain_text("Lacks blue")
        press(dialog, "Promote")
        expect(page.locator("#outcome")).to_contain_text("Version 2 (full) is live as version 6")
        expect(row_of(page, "Version 6")).to_contain_text("Version 6 copy of 2 live")
        expect(row_of(page, "Version 5")).to_contain_text("rename: 'red' to 'crimson'")


def test_a_jobs_plan_and_what_really_runs_are_shown(page, client, index):
    planned = index.jobs[2].but(plan=PhasePlan(phase="none", reason="The head is enough."))
    index.transact(lambda tx: tx.jobs.put({2: planned}))
    page.goto(client.url)
    expect(page.locator(".job").first).to_contain_text("The head is enough.")
    status = client.status()
    expect(page.locator("footer")).to_contain_text(f"in {status.precision}, with {status.engine}")


class TestAWarningIsWorthActingOn:
    @pytest.fixture
    def lanes(self, settings):
        lanes = Lanes(settings, frozen=True)
        lanes.learn(red=40, green=40)
        return lanes

    def test_three_photos_are_no_evidence(self, page, client, lanes):
        lanes.learn(crimson=("red", 3))
        page.goto(client.url)
        expect(page.locator(".job").first).to_contain_text("3 images of crimson")
        expect(page.locator("#jobs").get_by_role("button", name="Merge")).to_have_count(0)

    def test_the_photos_are_side_by_side_and_it_can_be_waved_away(self, page, lanes, settings):
        lanes.learn(crimson=("red", 40))
        merge = page.locator("#jobs").get_by_role("button", name="Merge")
        with client_of_own_service(settings) as client:
            page.goto(client.url)
            expect(merge).to_be_visible()
            expect(page.locator("#jobs img")).to_have_count(8)
            left, right = (page.locator("#jobs figure").nth(at).bounding_box() for at in (0, 1))
            assert (left["y"], left["x"] < right["x"]) == (right["y"], True)
            merge.click()
            expect(page.locator("dialog img")).to_have_count(16)
            press(page.locator("dialog"), "Cancel")
            press(page, "They differ")
            expect(merge).to_have_count(0)
            page.reload()
            expect(page.locator(".job").first).to_contain_text("40 images of crimson")
            expect(merge).to_have_count(0)
