// Jobs, with their progress and their warnings.

import { act, ask, refresh } from "./acting.js";
import { call, get, newest } from "./api.js";
import { batchTitle, retry } from "./batches.js";
import { classCalled } from "./catalog.js";
import { merge, photosOfBoth } from "./class_actions.js";
import { action, bar, button, byId, el, entry, fill, pill } from "./dom.js";
import { listOf, pagedList } from "./list.js";
import { promote } from "./switching.js";
import { message, note } from "./words.js";

const TONES = { running: "busy", succeeded: "good", ready: "warn", waiting: "warn", rejected: "bad", failed: "bad" };
const UNFINISHED = ["waiting", "queued", "running", "ready"];

const list = pagedList({
  step: 5,
  empty: "Each upload starts a job, which shows here.",
  look: ({ progress, seconds_left, stage, attempts, ...rest }) => rest,
  row: jobRow,
});
byId("jobs").append(list.node);

export const drawJobs = () => list.show(async (limit) => {
  // Each batch has a job, so the newest batches include those of as many jobs.
  const [jobs, batches, warnings] = await Promise.all([newest("jobs", get)(limit), newest("batches")(limit), newest("console/warnings")(limit)]);
  const uncured = new Map(warnings.items);
  const titles = new Map(batches.items.map((batch) => [batch.id, batchTitle(batch)]));
  const items = jobs.items.map((job) => ({
    ...job,
    title: job.rebuild ? "Rebuild" : titles.get(job.batch) ?? `Batch ${job.batch}`,
    warnings: (uncured.get(job.id) ?? job.warnings).map((warning) => standing(job, warning)).filter(Boolean),
  }));
  return { ...jobs, items };
});

function jobRow(job) {
  const waiting = [job.full, job.quick].find((made) => made?.outcome === "ready");
  const progress = el("");
  const row = el(".job",
    entry([
      el("", el("strong", `Job ${job.id}`), " ", job.held ? pill("held", "warn") : pill(job.state, TONES[job.state])),
      el("", job.title),
      progress,
      job.plan && el(".muted.small", job.plan.reason),
    ], [
      waiting && UNFINISHED.includes(job.state) && action("Promote", () => promote(waiting.version), "small"),
      UNFINISHED.includes(job.state) && action("Cancel", () => cancel(job), "small"),
      job.held ? button("See the photos", () => (location.hash = "#review"), "small")
        : ["failed", "rejected", "cancelled"].includes(job.state) && action("Retry", () => retry(job.id), "small"),
    ]),
    job.error && note(job.held ? "warn.small" : "bad.small", job.error),
    listOf(job.warnings, { layout: "notes", step: 2, row: warningNote }));
  row.update = (now) => fill(progress, now.state === "running" && bar(now.progress), el(".muted.small", details(now)));
  return row;
}

const cancel = (job) => act(() => ask({
  title: `Cancel job ${job.id}?`,
  body: [
    el("p", `${job.title}.`),
    el("p", "Its training so far is lost.", job.batch && " A quick version that it has made stays live. If it has none, its images are set aside.", " You can retry it."),
  ],
  choices: [{ text: "Cancel the job", danger: true, run: async () => (await call("POST", `jobs/${job.id}/cancel`), `Job ${job.id} is cancelled.`) }],
  cancel: "Let it run",
}));

function details(job) {
  const words = { ready: UNFINISHED.includes(job.state) ? "waits to be promoted" : "was held back" };
  const outcomes = ["quick", "full"].filter((stage) => job[stage]?.version)
    .map((stage) => `${stage} version ${job[stage].version} ${words[job[stage].outcome] ?? job[stage].outcome}`);
  const gathering = job.state === "waiting" && job.awaits === "feedback" && "gathering more";
  const left = job.seconds_left !== null && `about ${job.seconds_left < 90 ? `${job.seconds_left} s` : `${Math.round(job.seconds_left / 60)} min`} left`;
  return [...outcomes, gathering, job.stage, left].filter(Boolean).join(" · ");
}

// The warning with what it needs in order to be drawn, or null if it has been waved away.
function standing(job, warning) {
  if (warning.code !== "look_alike") return warning;
  const [source, target] = [warning.label, warning.looks_like].map(classCalled);
  if (!source?.images || !target?.images || source === target) return null;
  const dismissal = `everclass-differ:${job.created_at}:${source.id}`;
  return localStorage.getItem(dismissal) ? null : { ...warning, source, target, dismissal };
}

function warningNote({ message: text, source, target, dismissal }) {
  if (!source) return note("warn.small", text);
  const dismiss = () => (localStorage.setItem(dismissal, "yes"), refresh());
  return el(".note.warn.small", el("p", message(text)), photosOfBoth(source, target, 4),
    el(".row.wrap.pager.manages", button("Merge", () => merge(source, target), "small"), button("They differ", dismiss, "small")));
}
