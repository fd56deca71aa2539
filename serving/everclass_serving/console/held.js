// Batches that are held because their labels look swapped.

import { act, ask } from "./acting.js";
import { call, pages } from "./api.js";
import { requeue } from "./batches.js";
import { classWithId } from "./catalog.js";
import { button, byId, el } from "./dom.js";
import { listOf, pagedList, tableOf } from "./list.js";
import { enlargeable, samples, sideBySide, thumbnail } from "./pictures.js";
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
  const send = (route, done) => async () => (await call("POST", route), `Batch ${batch} ${done}.`);
  const relabel = () => ask({
    title: `Relabel ${count(disputes.reduce((sum, each) => sum + each.count, 0), "photo")}?`,
    body: [el("p", "They lose the labels that they were sent with."), el(".evidence", tableOf(["Labelled", "Becomes", "Photos"], disputes.map((each) => [...labelsOf(each), each.count])))],
    choices: [{ text: "Relabel", run: send(`held/${id}/relabel`, "is relabelled, and queued") }],
  });
  const setAside = async () => ({ text: await send(`jobs/${id}/cancel`, "is set aside")(), undo: () => requeue(id) });
  return el("article.card.held",
    el("h2", `Batch ${batch} is held`),
    el("p.muted", "Its photos look like other classes than their labels say. Nothing of it is learned until you decide."),
    listOf(disputes, { step: 4, row: disputeRow }),
    el(".row.wrap.pager.manages",
      button("Relabel as suggested", () => act(relabel), "primary"),
      button("Labels are right", () => act(send(`held/${id}/confirm`, "is queued, with the given labels"))),
      button("Set aside", () => act(setAside))));
}

const labelsOf = (dispute) => [classWithId(dispute.class_id)?.label ?? dispute.label, classWithId(dispute.suggested_class_id)?.label ?? dispute.suggested];

function disputeRow(dispute) {
  const [given, suggested] = labelsOf(dispute);
  const known = (classId, label) => [`Known as ${label}`, samples(classId, label, { many: 3, draw: (image, name) => thumbnail(image, name, "tiny") })];
  return el(".dispute",
    el("p", `${count(dispute.count, "photo")} labelled `, el("strong", given), `, but more like `, el("strong", suggested)),
    listOf(dispute.images, { layout: "thumbs", step: 6, key: (image) => image, row: (image) => enlargeable("images", image, `Labelled ${given}`) }),
    sideBySide(known(dispute.class_id, given), known(dispute.suggested_class_id, suggested)));
}
