// Changing what is live: promoting, rolling back, pausing and rebuilding.

import { act, ask, askFirst, previewed } from "./acting.js";
import { cached, call, get } from "./api.js";
import { batchTitle } from "./batches.js";
import { el, field, fill } from "./dom.js";
import { evidenceView } from "./figures.js";
import { listOf, namesOf } from "./list.js";
import { count, note } from "./words.js";

export const rollBack = () => switchTo("models/rollback", (version) => `Return to version ${version}?`, "Roll back");

export const promote = (version) => switchTo(`models/${version}/promote`, () => `Make version ${version} live, without the gate?`, "Promote");

const switchTo = (route, title, text) => act(() => {
  let stored;
  const named = () => `Version ${stored.version} (${stored.kind})`;
  async function question(plan) {
    stored = await get(`models/${plan.version}`);
    return { title: title(plan.version), body: planView(plan, stored, await get("console/derived")), wide: true, text, danger: plan.lost_classes.length + plan.lost_batches.length > 0 };
  }
  return askFirst(previewed("POST", route), question, ({ version, resumed_jobs: resumed }) => [
    version === stored.version ? `${named()} is live.` : `${named()} is live as version ${version}, a copy with today's classes.`,
    ...resumed.map((job) => `Job ${job} goes on with its training.`),
  ].join(" "));
});

function planView(plan, stored, derived) {
  const isCopied = JSON.stringify([plan.classes, plan.batches]) !== JSON.stringify([stored.classes, stored.batches]);
  const section = (tone, items, words, draw) => items.length > 0 && el(`.note.${tone}`, el("p", words), draw(items));
  return [
    derived.versions.includes(plan.version) && note("warn", "It may derive from an image that has been erased."),
    stored.rejected && note("bad", `The gate refused it. ${stored.rejected}`),
    section("warn", plan.lost_classes, `It does not know ${count(plan.lost_classes.length, "live class")}:`, namesOf) || note("good", "No class is lost."),
    section("good", plan.gained_classes, `It adds ${count(plan.gained_classes.length, "class")}:`, namesOf),
    section("", plan.lost_batches, "Set aside, until you retry them:", batchList),
    section("", plan.restored_batches, "Brought back:", batchList),
    plan.stopped_jobs.map((job) => note("warn", `Job ${job} stops unfinished. It goes on if you promote its batch's version again.`)),
    plan.resumed_jobs.map((job) => note("", `Job ${job}, which was stopped unfinished, goes on with its training.`)),
    isCopied && note("", "Classes or batches have changed since it was made. So it goes live under a new number, as a copy with the same weights."),
    plan.replaces > 0 && comparison(plan, stored),
  ];
}

const batchList = (ids) => listOf(
  async (limit) => ({ items: await Promise.all(ids.slice(0, limit).map((id) => cached(`batches/${id}`))), next: ids.length > limit, total: ids.length }),
  { layout: "files", step: 5, row: (batch) => el(".small", el("strong", `Batch ${batch.id}: `), batchTitle(batch)) });

// It scores what would go live, which has none of the classes that have no images by then.
function comparison({ version, replaces, classes: staying }, stored) {
  const without = stored.classes.filter(({ id }) => !staying.some((each) => each.id === id));
  const slot = el("", note("busy.small", `Comparing it with version ${replaces}`));
  call("GET", `models/${version}/compare?against=${replaces}${without.map(({ id }) => `&without=${id}`).join("")}`)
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
