// Correcting one image, wherever it is shown.

import { may } from "./access.js";
import { act, ask, askFirst, lossesOf, previewed, unlessItLoses } from "./acting.js";
import { call, get } from "./api.js";
import { followTeaching } from "./candidates.js";
import { labelHint } from "./catalog.js";
import { button, el, field } from "./dom.js";
import { erase } from "./erasing.js";
import { listOf } from "./list.js";
import { enlargeable, keptThumbnail, thumbnail } from "./pictures.js";
import { count, quoted } from "./words.js";

const ROLES = { test: "a test image", upload: "held out of its upload" };

export const editable = (id, name, size) => button(thumbnail(id, name, size), () => editImage(id), "picture", `Correct ${name}`);

const beside = (picture, ...text) => el(".result", picture, el(".grow", text));

// Refuses an action that was chosen on seeing a label that the image no longer has.
export async function checkLabel({ id, name, class_id: shown }) {
  const now = await get(`images/${id}`);
  if (now.class_id !== shown) throw new Error(`${name} has been relabelled as ${quoted(now.label)} meanwhile, so nothing was changed.`);
}

// Resolves as `unlessItLoses` does.
export async function relabel(image, label) {
  await checkLabel(image);
  const undo = (now) => async () => asked(await relabel(now, image.label));
  return unlessItLoses(
    previewed("PATCH", `images/${image.id}`, { label }),
    (plan) => ({ title: `Relabel ${image.name} as ${quoted(label)}?`, body: beside(thumbnail(image.id, image.name, "large"), lossesOf(plan)), text: "Relabel" }),
    (now, plan) => ({ text: `${image.name} is now labelled ${quoted(now.label)}. ${now.effect.message}`, undo: !plan.lost_classes.length && undo(now) }));
}

export const asked = (outcome) => (typeof outcome === "function" ? outcome() : outcome);

export const deleteImage = ({ id, name }) => askFirst(
  previewed("DELETE", `images/${id}`),
  (plan) => ({ title: `Delete ${name}?`, body: beside(thumbnail(id, name, "large"), lossesOf(plan)), text: "Delete" }),
  (done) => `${name} is no longer used. ${done.effect.message}`);

// A key that only reads sees the image, and no way to change it.
const askAbout = (title, about, input, hint, choices) =>
  ask(may("manage") ? { title, body: [about, field("Its label", input), hint], choices } : { title: input.value || "An image", body: about });

export const editImage = (id) => act(async () => {
  const image = await get(`images/${id}`);
  const input = el("input", { value: image.label, required: true });
  const role = ROLES[image.held_out] ?? (image.exemplar ? "an exemplar" : "a training image");
  const about = beside(enlargeable("images", id, image.name, "huge"), el("p", image.name), el("p.muted.small", `Batch ${image.batch}, ${role}`));
  return askAbout("Correct this image", about, input, labelHint(input), [
    { text: "Relabel", run: () => relabel(image, input.value) },
    { text: "Delete", danger: true, next: () => deleteImage(image) },
    { text: "Erase", danger: true, next: () => erase(id, thumbnail(id, image.name, "huge")) },
  ]);
});

export async function teachKept(images, label) {
  const batch = await call("POST", "review/label", { body: { images, label } });
  followTeaching(batch, "after-review", images.length > 1); // a group is often one piece of its class
  const left = [
    batch.duplicates > 0 && ` Already here: ${batch.duplicates}.`,
    batch.skipped.length > 0 && ` Skipped: ${batch.skipped.length}, which batch ${batch.id} names on the History page.`,
  ];
  return [`Teaching ${count(batch.accepted, "image")} as ${label}, in job ${batch.job}.`, ...left].filter(Boolean).join("");
}

export const dismissKept = (images) => ask({
  title: `Dismiss ${count(images.length, "image")}?`,
  body: [
    el("p", images.length > 1 ? "They are deleted without being taught, and the same files are not kept again." : "It is deleted without being taught, and the same file is not kept again."),
    listOf(images, { layout: "thumbs", step: 12, key: (id) => id, row: (id, at) => keptThumbnail(id, `Image ${at + 1}`) }),
  ],
  choices: [{ text: "Dismiss", danger: true, run: async () => `${count((await call("POST", "review/dismiss", { body: { images } })).dismissed, "image")} dismissed.` }],
});

// `said` is a sentence on the answer that it got, and `label` what the field starts with.
export const labelKept = ({ id, name }, said, label) => act(() => {
  const input = el("input", { value: label, required: true });
  const about = beside(enlargeable("review", id, name, "huge"), el("p", name), el("p.muted.small", said));
  return askAbout("What is this?", about, input, labelHint(input, "A new class."), [
    { text: "Teach", run: () => teachKept([id], input.value) },
    { text: "Dismiss", danger: true, next: () => dismissKept([id]) },
    { text: "Erase", danger: true, next: () => erase(id, keptThumbnail(id, name, "huge")) },
  ]);
});
