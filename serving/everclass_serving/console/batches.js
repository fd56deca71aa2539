// Batches: their rows, what each brought, and withdrawing one.

import { act, ask, askFirst, lossesOf, previewed } from "./acting.js";
import { call, get, pages } from "./api.js";
import { classWithId } from "./catalog.js";
import { action, button, el, entry, folded, pill } from "./dom.js";
import { filesOf, tableOf } from "./list.js";
import { count, note, number, someOf, when } from "./words.js";

const MAX_STORED_SKIPS = 1000;
const STATES = { active: ["active", "good"], "head-only": ["head only", "warn"], aside: ["set aside", ""] };

// Its classes under today's names, with its images of each. If all are gone, those that it came with, at 0.
function contents(batch) {
  const counts = new Map();
  for (const [id, n] of [batch.training_by_class, batch.held_out_by_class, batch.repeated_by_class].flatMap(Object.entries)) {
    const label = classWithId(id)?.label;
    if (label) counts.set(label, (counts.get(label) ?? 0) + n);
  }
  return counts.size ? [...counts] : Object.keys(batch.classes).map((label) => [label, 0]);
}

const total = (...counts) => counts.flatMap(Object.values).reduce((sum, n) => sum + n, 0);

// Edits since the upload count.
const present = (batch) => total(batch.training_by_class, batch.held_out_by_class);

export function batchTitle(batch) {
  const noun = batch.feedback ? "feedback image" : batch.split === "test" ? "test image" : "image";
  const labels = contents(batch).map(([label]) => label);
  const images = present(batch) || !batch.duplicates || batch.accepted ? count(present(batch), noun) : count(batch.duplicates, `repeated ${noun}`);
  return labels.length ? `${images} of ${someOf(labels)}` : images;
}

export const batchRow = (batch) => entry([
  el("", el("strong", `Batch ${batch.id}`), " ", pill(...STATES[batch.state])),
  el("", batchTitle(batch)),
  el(".muted.small", [
    when(batch.created_at),
    present(batch) < batch.accepted && `${number(batch.accepted - present(batch))} since deleted, or counted in another batch`,
    batch.duplicates > 0 && `${number(batch.duplicates)} already here`,
    batch.skipped.length > 0 && `${skips(batch)} skipped`,
  ].filter(Boolean).join(" · ")),
], [
  button("Details", () => ask({ title: `Batch ${batch.id}`, body: details(batch) }), "small"),
  batch.state !== "aside" && action("Withdraw", () => withdraw(batch), "small"),
  batch.state !== "active" && action("Retry", () => retry(batch.job), "small"),
]);

const skips = ({ skipped }) => `${number(skipped.length)}${skipped.length >= MAX_STORED_SKIPS ? " or more" : ""}`;

const classTable = (batch) => tableOf(["Class", "Images"], contents(batch).map(([label, n]) => [label, number(n)]), "No images.");

const details = (batch) => [
  el("p", `${batchTitle(batch)}, from ${when(batch.created_at)}.`),
  batch.state === "head-only" && el("p.muted", "The live head knows it, but no phase has trained on it. Retry runs that phase."),
  classTable(batch),
  batch.skipped.length > 0 && folded(`${skips(batch)} skipped`, filesOf(batch.skipped), true),
  batch.duplicates > 0 && folded(`${number(batch.duplicates)} already here`,
    filesOf(pages(`console/batches/${batch.id}/duplicates`), "None of them is in an earlier batch: the upload held them twice."), true),
];

export const requeue = async (job) => (await call("POST", `jobs/${job}/retry`), `Job ${job} is queued again.`);

export const retry = (job) => act(() => requeue(job));

const withdraw = ({ id, job }) => act(() => askFirst(
  previewed("POST", `batches/${id}/withdraw`),
  async (plan) => ({
    title: `Withdraw batch ${id}?`,
    body: [lossesOf(plan, note("good", "No class is lost.")), el("p.muted.pager", "Images that another batch sent too stay in use. You can retry it."), classTable(await get(`batches/${id}`))],
    text: "Withdraw",
  }),
  (done) => ({ text: `Batch ${id} is set aside. ${done.effect.message}`, undo: () => requeue(job) })));
