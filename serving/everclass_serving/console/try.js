// Trying a photo, and saying what it really shows.

import { act, ask } from "./acting.js";
import { call } from "./api.js";
import { labelHint } from "./catalog.js";
import { bar, button, byId, el, fill, oneAtATime, pill } from "./dom.js";
import { formOf, onDrop, onFiles } from "./files.js";
import { localPicture } from "./pictures.js";
import { count, metadataText, note, percent, quoted } from "./words.js";

export function startTrying() {
  onFiles("try-input", ([[, file]]) => classify(file));
  onDrop("try-drop", (dropped) => {
    const refuse = (text) => fill(byId("answer"), note("bad", text));
    if (!dropped.length) refuse("That is no file. Save the picture first, and drop the file.");
    else if (dropped[0].entry?.isDirectory) refuse(`${quoted(dropped[0].entry.name)} is a folder. Drop one photo here.`);
    else classify(dropped[0].file, dropped.length > 1 && note("warn.small", `Only the first of these ${count(dropped.length, "file")} is tried.`));
  });
}

// Each photo gets a new element, so a late reply can only fill one that has left the page.
async function classify(file, remark) {
  const slot = el("", note("busy", `Classifying ${file.name}`));
  fill(byId("answer"), remark, slot);
  try {
    const answer = await call("POST", "classify?top_k=3", { body: formOf([[file.name, file]]), harmless: true });
    fill(slot, answerView(file, answer), feedbackForm(file, answer.predictions[0], answer.model_version));
  } catch (failure) {
    fill(slot, note("bad", failure.message));
  }
}

function answerView(file, { model_version: version, predictions: [best] }) {
  const guesses = best.top.map((guess) => [
    el(".row.small", el(".grow", guess.label), percent(guess.confidence)),
    bar(guess.confidence, best.unknown ? "warn" : ""),
  ]);
  return el(".result", localPicture(file, "large"), el(".grow",
    el(".verdict", best.unknown ? "Unlike every class" : best.label),
    el("p.muted.small", `${file.name} · version ${version} `, !best.accepted && pill("not accepted", "warn")),
    metadataText(best.metadata) && el("p.muted.small", metadataText(best.metadata)),
    guesses));
}

function feedbackForm(file, best, version) {
  const body = formOf([[file.name, file]]);
  const label = el("input.grow", { required: true, ariaLabel: "The true label", placeholder: "The true label" });
  const submit = el("button", "Send as feedback");
  const form = el("form.feedback",
    !best.unknown && button("It is right", () => send(best.label), "good"),
    el(".row.wrap", label, submit), labelHint(label));
  const send = (truth) => act(async () => {
    const done = await score(truth).catch((failure) => {
      const mayTeach = failure.code === "unknown_label" && !document.body.classList.contains("try-only");
      return mayTeach ? teachNew(truth) : Promise.reject(failure);
    });
    if (done) fill(form, el("p.small.muted", `You said: ${truth}.`));
    return done;
  });

  async function score(truth) {
    const done = await call("POST", `feedback?${new URLSearchParams({ label: truth, version })}`, { body });
    const fate = done.batch ? `It will be learned with batch ${done.batch}.` : `It is not stored (${done.not_stored}).`;
    return `Version ${done.model_version} was ${done.correct ? "right" : "wrong"}. ${fate}`;
  }

  const teachNew = (truth) => ask({
    title: `Teach ${quoted(truth)} as a new class?`,
    body: el("p", "No class has this name. One photo makes a weak class, so add more soon."),
    choices: [{ text: "Teach", run: async () => `Teaching it as ${truth}, in job ${(await call("POST", `batches?${new URLSearchParams({ label: truth })}`, { body })).job}.` }],
  });
  form.onsubmit = oneAtATime(submit, () => send(label.value.trim()));
  return form;
}
