// Batches that are held because their labels look swapped.

import { act } from "./acting.js";
import { call, pages } from "./api.js";
import { classWithId } from "./catalog.js";
import { button, byId, el } from "./dom.js";
import { listOf, pagedList } from "./list.js";
import { samples, sideBySide, thumbnail } from "./pictures.js";
import { count } from "./words.js";

const list = pagedList({ layout: "column", step: 3, row: heldCard });
byId("held").append(list.node);

export async function drawHeld() {
  byId("held").hidden = (await list.show(pages("held")))?.items.length === 0;
}

export async function heldBanner() {
  const { items: [first], next } = await pages("held")(1);
  return first && `${next ? "Several batches are" : `Batch ${first.batch} is`} held, because the labels look swapped. See the Review page.`;
}

function heldCard({ id, batch, disputes }) {
  const answer = (text, route, done, classes) => button(text, () => act(async () => (await call("POST", route), `Batch ${batch} ${done}.`)), classes);
  return el("article.card.held",
    el("h2", `Batch ${batch} is held`),
    el("p.muted", "Its photos look like other classes than their labels say. Nothing of it is learned until you decide."),
    listOf(disputes, { step: 4, row: disputeRow }),
    el(".row.wrap.pager",
      answer("Relabel as suggested", `held/${id}/relabel`, "is relabelled, and queued", "primary"),
      answer("Labels are right", `held/${id}/confirm`, "is queued, with the given labels"),
      answer("Set aside", `jobs/${id}/cancel`, "is set aside. You can retry it")));
}

function disputeRow(dispute) {
  const given = classWithId(dispute.class_id)?.label ?? dispute.label;
  const suggested = classWithId(dispute.suggested_class_id)?.label ?? dispute.suggested;
  const known = (classId, label) => [`Known as ${label}`, samples(classId, label, { many: 3, draw: (image, name) => thumbnail(image, name, "tiny") })];
  return el(".dispute",
    el("p", `${count(dispute.count, "photo")} labelled `, el("strong", given), `, but more like `, el("strong", suggested)),
    listOf(dispute.images, { layout: "thumbs", step: 6, key: (image) => image, row: (image) => thumbnail(image, `Labelled ${given}`) }),
    sideBySide(known(dispute.class_id, given), known(dispute.suggested_class_id, suggested)));
}
