// Changing what is live: promoting, rolling back, pausing and rebuilding.

import { act, ask } from "./acting.js";
import { cached, call, get } from "./api.js";
import { batchTitle } from "./batches.js";
import { el, field, fill } from "./dom.js";
import { evidenceView } from "./figures.js";
import { listOf, namesOf } from "./list.js";
import { count, note } from "./words.js";

export const rollBack = () => switchTo("models/rollback", (version) => `Return to version ${version}?`, "Roll back");

export const promote = (version) => switchTo(`models/${version}/promote`, () => `Make version ${version} live, without the gate?`, "Promote");

// It does just what was previewed: if another version has gone live meanwhile, the service refuses.
const switchTo = (route, title, text) => act(async () => {
  const plan = await call("POST", `${route}?dry_run=true`, { harmless: true });
  const stored = await get(`models/${plan.version}`);
  const named = `Version ${stored.version} (${stored.kind})`;
  const isCopied = JSON.stringify([plan.classes, plan.batches]) !== JSON.stringify([stored.classes, stored.batches]);
  async function run() {
    const { version } = await call("POST", `${route}?expect=${plan.replaces}`);
    return version === stored.version ? `${named} is live.` : `${named} is live as version ${version}, a copy with today's classes.`;
  }
  const section = (tone, items, words, draw) => items.length > 0 && el(`.note.${tone}`, el("p", words), draw(items));
  const body = [
    stored.rejected && note("bad", `The gate refused it. ${stored.rejected}`),
    section("warn", plan.lost_classes, `It does not know ${count(plan.lost_classes.length, "live class")}:`, namesOf) || note("good", "No class is lost."),
    section("good", plan.gained_classes, `It adds ${count(plan.gained_classes.length, "class")}:`, namesOf),
    section("", plan.lost_batches, "Set aside, until you retry them:", batchList),
    section("", plan.restored_batches, "Brought back:", batchList),
    isCopied && note("", "Classes or batches have changed since it was made. So it goes live under a new number, as a copy with the same weights."),
    plan.replaces > 0 && comparison(plan),
  ];
  return ask({ title: title(plan.version), body, wide: true, choices: [{ text, danger: plan.lost_classes.length > 0, run }] });
});

const batchList = (ids) => listOf(
  async (limit) => ({ items: await Promise.all(ids.slice(0, limit).map((id) => cached(`batches/${id}`))), next: ids.length > limit, total: ids.length }),
  { layout: "files", step: 5, row: (batch) => el(".small", el("strong", `Batch ${batch.id}: `), batchTitle(batch)) });

function comparison({ version, replaces }) {
  const slot = el("", note("busy.small", `Comparing it with version ${replaces}`));
  call("GET", `models/${version}/compare?against=${replaces}`)
    .then((found) => fill(slot, evidenceView(found, { brief: true })), (failure) => fill(slot, note("bad.small", `No comparison. ${failure.message}`)));
  return slot;
}

export const setPaused = (paused) => act(async () => {
  await call("POST", paused ? "pause" : "resume");
  return paused ? "Promotion is paused. Learning goes on." : "Promotion is resumed.";
});

export const rebuild = (recipes) => act(() => {
  const select = el("select", new Option("The present recipe", ""), recipes.map((name) => new Option(name)));
  const run = async () => `Job ${(await call("POST", "rebuild", { body: { recipe: select.value || null } })).id} rebuilds the model.`;
  return ask({
    title: "Learn everything afresh?",
    body: [el("p", "The live version keeps serving, and is replaced only if the new one passes the gate."), field("Recipe", select)],
    choices: [{ text: "Rebuild", run }],
  });
});
