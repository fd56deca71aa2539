// Trying a photo, and saying what it really shows.

import { may } from "./access.js";
import { act, ask, refresh } from "./acting.js";
import { href } from "./address.js";
import { call } from "./api.js";
import { labelHint } from "./catalog.js";
import { followChanges, onErased } from "./changes.js";
import { bar, button, byId, el, fill, oneAtATime, pill } from "./dom.js";
import { formOf, onDrop, onFiles } from "./files.js";
import { editable } from "./image_actions.js";
import { localPicture } from "./pictures.js";
import { chooseRegion, questions, startQuestions } from "./questions.js";
import { count, metadataText, note, percent, quoted } from "./words.js";

const LOADING_TRIES = 30;

let tried = null; // the photo on screen: its file, its region and, once answered, its id

export function startTrying() {
  startQuestions(() => tried && classify(tried.file, tried.box));
  onFiles("try-input", ([[, file]]) => classify(file));
  onDrop("try-drop", (dropped) => {
    if (!dropped.length) clear(note("bad", "That is no file. Save the picture first, and drop the file."));
    else if (dropped[0].entry?.isDirectory) clear(note("bad", `${quoted(dropped[0].entry.name)} is a folder. Drop one photo here.`));
    else classify(dropped[0].file, null, dropped.length > 1 && note("warn.small", `Only the first of these ${count(dropped.length, "file")} is tried.`));
  });
  onErased((ids) => ids.includes(tried?.id) && clear(note("", "The photo that was tried here has been erased.")));
}

function clear(...content) {
  tried = null;
  fill(byId("answer"), content);
  fill(byId("similar"));
}

// The similar images may have been edited since.
export function followEdits({ revision }) {
  if (!tried?.id) return;
  if (tried.revision !== undefined && tried.revision !== revision) fill(byId("similar"));
  tried.revision = revision;
}

// A late reply for an earlier photo is dropped.
async function classify(file, box = null, remark = null) {
  const slot = el("", note("busy", `Classifying ${file.name}`));
  clear(remark, slot);
  const own = (tried = { file, box });
  try {
    const answer = await answerFor(own, slot);
    if (own !== tried) return;
    const [best] = answer.predictions;
    own.id = best.id;
    const region = (text, choose) => button(text, async () => {
      const chosen = await choose();
      if (chosen !== null) classify(file, chosen || null);
    }, "small");
    fill(slot, answerView(own, answer),
      Object.entries(answer.also ?? {}).map(([name, { predictions: [it] }]) =>
        el("p.also", el("span.muted", `${name}: `), el("strong", it.unknown ? "unlike every class" : it.label), !it.unknown && ` ${percent(it.confidence)} `, !it.accepted && pill("not accepted", "warn"))),
      el(".row.wrap.pager", region("Choose a region", () => chooseRegion(file, box, best.id)), box && region("Whole photo", () => false),
        may("read") && el("a.button.small", { href: href("classes", null, { image: best.id }) }, "Is it stored?")),
      may("feedback") && !box && feedbackForm(own, best, answer.model_version));
    fill(byId("similar"), best.similar?.length > 0 && similarView(best.similar));
  } catch (failure) {
    fill(slot, note("bad", failure.message), el(".pager", button("Try again", () => classify(file, box), "small")));
    refresh();
  }
}

async function answerFor(own, slot) {
  const asked = new URLSearchParams([["top_k", 3], ...questions(own.box)]);
  for (let tries = 0; ; tries += 1) {
    try {
      return await call("POST", `classify?${asked}`, { body: formOf([[own.file.name, own.file]]), harmless: true });
    } catch (failure) {
      // The header may name a live version that this process has yet to load.
      if (failure.code === "no_model" && may("read") && tries < LOADING_TRIES && own === tried) {
        fill(slot, note("busy", "The live version is still loading."));
        await new Promise((resolve) => setTimeout(resolve, 1000));
      } else if (failure.status === 503 && asked.has("explain")) asked.delete("explain"); // an answer needs no Redis, but this does
      else throw failure;
    }
  }
}

function answerView({ file, box }, { model_version: version, predictions: [best] }) {
  const guesses = best.top.map((guess) => [
    el(".row.small", el(".grow", guess.label), percent(guess.confidence)),
    bar(guess.confidence, best.unknown ? "warn" : ""),
  ]);
  return el(".result", localPicture(file, "large", box), el(".grow",
    el(".verdict", best.unknown ? "Unlike every class" : best.label),
    el("p.muted.small", `${file.name}${box ? ` at ${box.join(", ")}` : ""} · version ${version} `, !best.accepted && pill("not accepted", "warn")),
    metadataText(best.metadata) && el("p.muted.small", metadataText(best.metadata)),
    guesses));
}

const similarView = (images) => [
  el("h3", "The most similar stored images"),
  el(".thumbs.similar", images.map(({ id, name, label, similarity }) =>
    el("figure", editable(id, name), el("figcaption.small", label, el(".muted", similarity.toFixed(2)))))),
];

function feedbackForm(own, best, version) {
  const body = formOf([[own.file.name, own.file]]);
  const label = el("input.grow", { required: true, ariaLabel: "The true label", placeholder: "The true label" });
  const submit = el("button", "Send as feedback");
  const form = el("form.feedback",
    !best.unknown && button("It is right", () => send(best.label), "good"),
    el(".row.wrap", label, submit), labelHint(label));
  const send = (truth) => act(async () => {
    const done = await score(truth).catch((failure) => (failure.code === "unknown_label" && may("manage") ? teachNew(truth) : Promise.reject(failure)));
    if (done) fill(form, el("p.small.muted", `You said: ${truth}.`));
    return done;
  });

  // Sending it would store it again, so an erasure since the last poll counts too.
  async function store(route) {
    if (may("read")) await followChanges();
    if (!form.isConnected) throw new Error("That photo has been erased or replaced, so it was not sent.");
    return call("POST", route, { body });
  }

  async function score(truth) {
    const done = await store(`feedback?${new URLSearchParams({ label: truth, version })}`);
    const fate = done.batch ? `It will be learned with batch ${done.batch}.` : `It is not stored (${done.not_stored}).`;
    return `Version ${done.model_version} was ${done.correct ? "right" : "wrong"}. ${fate}`;
  }

  const teachNew = (truth) => ask({
    title: `Teach ${quoted(truth)} as a new class?`,
    body: el("p", "No class has this name. One photo makes a weak class, so add more soon."),
    choices: [{ text: "Teach", run: async () => `Teaching it as ${truth}, in job ${(await store(`batches?${new URLSearchParams({ label: truth })}`)).job}.` }],
  });
  form.onsubmit = oneAtATime(submit, () => send(label.value.trim()));
  return form;
}
