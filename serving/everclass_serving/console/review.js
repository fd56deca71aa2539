// Groups of kept images, the kept images themselves, and suspect labels.

import { act } from "./acting.js";
import { call, get, pages } from "./api.js";
import { slots } from "./candidates.js";
import { noLongerKept } from "./changes.js";
import { button, byId, el } from "./dom.js";
import { groupForm } from "./group.js";
import { drawHeld } from "./held.js";
import { asked, checkLabel, deleteImage, editable, labelKept, relabel } from "./image_actions.js";
import { pagedList } from "./list.js";
import { keptThumbnail, samples, sideBySide, thumbnail } from "./pictures.js";
import { percent, quoted } from "./words.js";

// The questions that follow teaching are a row of the list, where the taught group was.
const ASKING = { images: ["asking"] };
const askingSlot = Object.assign(slots["after-review"], { group: ASKING });

let askingAt = 0;
let isOn = false;
let finished = 0; // forms, so that what is left of a group gets a fresh one

const groups = pagedList({
  layout: "column", step: 4, row: (group) => (group === ASKING ? askingSlot : groupForm(group)), key: (group) => group.images[0],
  look: (group) => [group.images, group.likely_new, group.nearest_label, group.fresh],
  empty: (page) => (page.pending ? "The kept images wait to be grouped." : isOn && "No groups yet. They form as similar images that are unlike every class are classified."),
});
const kept = pagedList({ layout: "thumbs.captioned", step: 12, row: keptFigure, empty: "None is kept yet." });
const suspects = pagedList({ step: 5, row: suspectRow, empty: (page) => (page.pending ? "The labels wait to be checked." : "No label is in doubt.") });
askingSlot.remove();
for (const [id, list] of Object.entries({ groups, kept, suspects })) byId(id).append(list.node);

export async function drawReview({ status }) {
  isOn = status.review_size > 0;
  byId("review-off").hidden = isOn;
  const [grouped, keptPage, suspected] = await Promise.all([drawGroups(), kept.show(pages("review", get)), suspects.show(pages("suspects", get)), drawHeld()]);
  byId("kept-card").hidden = !isOn && keptPage?.items.length === 0;
  return grouped?.pending || suspected?.pending;
}

async function drawGroups() {
  let focusAt = -1;
  const page = await groups.show(async (limit) => {
    const isInUse = (form) => form !== askingSlot && !form.dataset.done && (form.dataset.touched || form.dataset.busy || form.contains(document.activeElement));
    const watched = [...groups.body.children].filter(isInUse);
    const [found, gone] = await Promise.all([pages("review/groups", get)(limit), noLongerKept(watched.flatMap((form) => form.group.images))]);
    if (gone.size) for (const form of watched) form.leaveOut(gone);
    const forms = [...groups.body.children].filter((form) => form !== askingSlot);
    const done = forms.filter((form) => form.dataset.done);
    if (done.length) askingAt = forms.indexOf(done[0]);
    focusAt = forms.findIndex((form) => form.dataset.done && form.contains(document.activeElement));
    finished += done.length;
    const keep = (group) => forms.find((form) => !form.dataset.done && form.group.images[0] === group.images[0])?.group.fresh;
    const items = found.items.map((group) => ({ ...group, fresh: keep(group) ?? finished }));
    // A form in use stays as and where it is, although a worker may have regrouped its images.
    const inUse = forms.filter(isInUse);
    const taken = new Set(inUse.flatMap((form) => form.group.images));
    const others = items.filter((group) => !group.images.some((id) => taken.has(id)));
    for (const form of inUse) others.splice(forms.indexOf(form), 0, form.group);
    if (askingSlot.firstChild) others.splice(askingAt, 0, ASKING);
    return { ...found, items: others };
  });
  const names = [...groups.body.querySelectorAll(".group input[type=text]")];
  if (focusAt < 0) return page;
  (names[focusAt] ?? names.at(-1))?.focus({ preventScroll: true });
  askingSlot.scrollIntoView({ block: "nearest" }); // it is shorter than the group, whose top may be out of view
  return page;
}

function keptFigure(image) {
  const answer = image.unknown ? "unknown" : `${image.label}, ${percent(image.confidence)}`;
  const correct = () => labelKept(image, `Version ${image.model_version} said: ${answer}.`, image.unknown ? "" : image.label);
  return el("figure", button(keptThumbnail(image.id, image.name, "large"), correct, "picture", `Label ${image.name}`), el("figcaption.small", answer));
}

function suspectRow(item) {
  const confirm = async () => (await checkLabel(item), await call("POST", "suspects/confirm", { body: { images: [item.id] } }), `${item.name} is confirmed as ${quoted(item.label)}.`);
  const others = (classId, label) => [label, samples(classId, label, { many: 2, except: item.id, draw: (id, name) => thumbnail(id, name, "tiny") })];
  return el(".suspect",
    el(".result",
      editable(item.id, item.name, "large"),
      el(".grow",
        el("p", "Labelled ", el("strong", item.label), ", but looks like ", el("strong", item.suggested)),
        el("p.muted.small", `${item.name}, batch ${item.batch}`),
        sideBySide(others(item.class_id, item.label), others(item.suggested_class_id, item.suggested)))),
    el(".row.wrap.pager.manages",
      button(`Relabel as ${item.suggested}`, () => act(async () => asked(await relabel(item, item.suggested))), "small"),
      button("Label is right", () => act(confirm), "small"),
      button("Delete", () => act(() => deleteImage(item)), "small.bad")));
}
