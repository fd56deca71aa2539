// Trying a version on traffic, as a shadow or for a share of the requests.

import { act } from "./acting.js";
import { cached, call, get } from "./api.js";
import { action, button, byId, el, oneAtATime, pill, show } from "./dom.js";
import { labelKept } from "./image_actions.js";
import { listOf, tableOf } from "./list.js";
import { keptThumbnail } from "./pictures.js";
import { promote } from "./switching.js";
import { describeVersion } from "./versions.js";
import { count, message, number, percent } from "./words.js";

const TONES = { running: "busy", promoted: "good", worse: "bad" };

byId("trial-form").onsubmit = oneAtATime(byId("trial-start"), () => act(async () => {
  const other = await latestTrial();
  if (other?.state === "running") throw new Error(`Version ${other.version} has gone on trial meanwhile: stop that first.`);
  const trial = await call("PUT", "trial", { body: { version: Number(byId("trial-version").value), share: byId("trial-share").valueAsNumber / 100 } });
  return `${headline(trial)}.`;
}));

const latestTrial = (read = get) => read("trial").catch((failure) => (failure.code === "no_trial" ? null : Promise.reject(failure)));

const headline = ({ version, share }) => `Version ${version} ${share ? `answers ${Number((100 * share).toFixed(2))}% of the requests` : "runs as a shadow"}`;

export async function trialBanner() {
  const trial = await latestTrial(cached);
  return trial?.state === "running" && trial.share > 0 && `${headline(trial)}, on trial. See the Trust page.`;
}

export async function drawTrial(kept) {
  const trial = await latestTrial();
  const [others, select] = [kept.filter((each) => each.state !== "live"), byId("trial-version")];
  const chosen = select.value;
  show("trial-version", others.map(describeVersion), () => others.map((row) => new Option(describeVersion(row), row.version, false, String(row.version) === chosen)));
  byId("trial-card").hidden = !trial && !others.length;
  byId("trial-form").hidden = trial?.state === "running" || !others.length;
  show("trial-state", trial && [trial.id, trial.state], () => trial && heading(trial));
  show("trial-figures", trial && { ...trial, differences: null }, () => trial && figures(trial));
  show("trial-differences", trial?.differences, () => trial && differences(trial));
}

function heading(trial) {
  const isRunning = trial.state === "running";
  const stop = () => act(async () => {
    if ((await latestTrial()).id !== trial.id) throw new Error("Another trial has started meanwhile, so nothing was stopped.");
    await call("DELETE", "trial");
    return `The trial of version ${trial.version} is stopped.`;
  });
  return el(".row.wrap.heading",
    el(".grow", el("strong", isRunning ? headline(trial) : `The trial of version ${trial.version}`), " ", pill(trial.state, TONES[trial.state])),
    isRunning && [action("Promote", () => promote(trial.version), "small"), action("Stop", stop, "small")]);
}

function figures({ message: text, agreement, compared, answered, changes, feedback }) {
  const sides = ["Live", "On trial"];
  const right = (it) => (it ? `${percent(it.value)} of ${number(it.n)}` : "–");
  return [
    el("p", message(text)),
    agreement !== null && el("p.muted.small", `They agree on ${percent(agreement)} of ${count(compared, "image")}.`, answered > 0 && ` It has answered ${number(answered)} itself.`),
    el(".evidence",
      feedback.trial && tableOf(["On feedback", ...sides], [["Right", right(feedback.live), right(feedback.trial)]]),
      changes.length > 0 && tableOf(["Images", ...sides], changes.map((each) => [number(each.count), each.live_label, each.trial_label]), "", 5)),
  ];
}

const differences = ({ differences: images }) => images.length > 0 && [
  el("h3", "Kept images on which they differ"),
  listOf(images, {
    layout: "thumbs.captioned", step: 6,
    row: (each) => el("figure",
      button(keptThumbnail(each.id, each.name, "large"), () => labelKept(each, `The live version said ${each.live_label}, and the one on trial ${each.trial_label}.`, ""), "picture", `Label ${each.name}`),
      el("figcaption.small", el(".muted", `Live: ${each.live_label}`), `Trial: ${each.trial_label}`)),
  }),
];
