// Correcting one image, wherever it is shown.

import { act, ask } from "./acting.js";
import { call, get } from "./api.js";
import { followTeaching } from "./candidates.js";
import { labelHint } from "./catalog.js";
import { button, el, field } from "./dom.js";
import { erase } from "./erasing.js";
import { keptThumbnail, thumbnail } from "./pictures.js";
import { count, quoted } from "./words.js";

const ROLES = { test: "a test image", upload: "held out of its upload" };

export const editable = (id, name, size) => button(thumbnail(id, name, size), () => editImage(id), "picture", `Correct ${name}`);

export async function relabel({ id, name }, label) {
  const done = await call("PATCH", `images/${id}`, { body: { label } });
  return `${name} is now labelled ${quoted(done.label)}. ${done.effect.message}`;
}

export const deleteImage = async ({ id, name }) => `${name} is no longer used. ${(await call("DELETE", `images/${id}`)).effect.message}`;

export const editImage = (id) => act(async () => {
  const image = await get(`images/${id}`);
  const input = el("input", { value: image.label, required: true });
  const picture = () => thumbnail(id, image.name, "huge");
  return ask({
    title: "Correct this image",
    body: [
      el(".result", picture(), el(".grow", el("p", image.name), el("p.muted.small", `Batch ${image.batch}, ${ROLES[image.held_out] ?? (image.exemplar ? "an exemplar" : "a training image")}`))),
      field("Its label", input), labelHint(input),
    ],
    choices: [
      { text: "Relabel", run: () => relabel(image, input.value) },
      { text: "Delete", danger: true, run: () => deleteImage(image) },
      { text: "Erase", danger: true, next: () => erase(id, picture()) },
    ],
  });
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

export const dismissKept = async (images) => `${count((await call("POST", "review/dismiss", { body: { images } })).dismissed, "image")} dismissed.`;

// `said` is a sentence on the answer that it got, and `label` what the field starts with.
export const labelKept = ({ id, name }, said, label) => act(() => {
  const input = el("input", { value: label, required: true });
  const picture = () => keptThumbnail(id, name, "huge");
  return ask({
    title: "What is this?",
    body: [el(".result", picture(), el(".grow", el("p", name), el("p.muted.small", said))), field("Its label", input), labelHint(input, "A new class.")],
    choices: [
      { text: "Teach", run: () => teachKept([id], input.value) },
      { text: "Dismiss", danger: true, run: () => dismissKept([id]) },
      { text: "Erase", danger: true, next: () => erase(id, picture()) },
    ],
  });
});
