// The two places that take photos: teaching, and trying.

import { call, picture } from "./api.js";
import { acceptDrops, bar, byId, count, el, fill, percent } from "./dom.js";

const SKIPS_SHOWN = 5;

export function startPhotos() {
  acceptDrops(byId("teach-drop"), (dropped) => teach(droppedFiles(dropped)));
  acceptDrops(byId("try-drop"), (dropped) => dropped.files.length && classify(dropped.files[0]));
  const named = (files) => files.map((file) => [file.webkitRelativePath || file.name, file]);
  onChosen("folder-input", (files) => teach(named(files)));
  onChosen("files-input", (files) => teach(named(files)));
  onChosen("try-input", (files) => classify(files[0]));
  for (const opener of document.querySelectorAll("[data-opens]")) {
    opener.onclick = () => byId(opener.dataset.opens).click();
  }
  // A drop that misses would otherwise replace the page with the photo.
  window.ondragover = window.ondrop = (event) => event.preventDefault();
}

function onChosen(id, take) {
  byId(id).onchange = ({ target }) => {
    const files = [...target.files];
    target.value = "";
    if (files.length) take(files);
  };
}

async function droppedFiles(dropped) {
  const items = [...dropped.items].filter((item) => item.kind === "file");
  const found = await Promise.all(items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? filesUnder(entry) : [[item.getAsFile().name, item.getAsFile()]];
  }));
  return found.flat();
}

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader();
  const found = [];
  // A reader gives at most a hundred entries at a time.
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length; ) {
    found.push(...(await Promise.all(some.map(filesUnder))));
  }
  return found.flat();
}

async function teach(pending) {
  const say = (tone, ...content) => fill(byId("receipt"), el(`.note.${tone}`, ...content));
  try {
    const body = new FormData();
    for (const [name, file] of await pending) body.append("files", file, name);
    const query = new URLSearchParams({ split: byId("as-test").checked ? "test" : "train" });
    if (byId("label").value.trim()) query.set("label", byId("label").value);
    const onProgress = (sent) => say("busy", el("p", sent < 1 ? "Uploading" : "Checking the images"), bar(sent));
    const batch = await call("POST", `batches?${query}`, { body, onProgress });
    const classes = count(Object.keys(batch.classes).length, "class", "classes");
    say(
      batch.skipped.length ? "warn" : "good",
      `Batch ${batch.id}: ${count(batch.accepted, "image")} of ${classes} accepted`,
      batch.duplicates > 0 && `, ${batch.duplicates} already here`,
      batch.skipped.length > 0 && `, ${batch.skipped.length} skipped`,
      batch.skipped.slice(0, SKIPS_SHOWN).map((each) => el(".small", `${each.name}: ${each.reason}`)),
    );
    byId("label").value = ""; // or the next folder of classes would all get this label
    document.dispatchEvent(new CustomEvent("acted"));
  } catch (error) {
    say("bad", error.message);
  }
}

async function classify(file) {
  try {
    const body = new FormData();
    body.append("files", file);
    const answer = await call("POST", "classify?top_k=3", { body });
    const [best] = answer.predictions;
    const guesses = best.top.map((guess) => [
      el(".row.small", el(".grow", guess.label), percent(guess.confidence)),
      bar(guess.confidence, best.unknown ? "warn" : ""),
    ]);
    const verdict = el(".verdict.grow", best.unknown ? "Unlike every class" : best.label);
    const heading = el(".row", verdict, el("span.muted.small", `version ${answer.model_version}`));
    fill(byId("answer"), el(".result", picture(file, file.name, "large"), el(".grow", heading, guesses)));
  } catch (error) {
    fill(byId("answer"), el(".note.bad", error.message));
  }
}
