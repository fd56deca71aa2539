// Erasing an image: the question, and then what still derives from it.

import { ask, refresh } from "./acting.js";
import { call } from "./api.js";
import { el } from "./dom.js";
import { namesOf } from "./list.js";
import { forgetPictures } from "./pictures.js";
import { forgetReceipts } from "./teach.js";
import { count, message } from "./words.js";

export async function erase(id, picture) {
  const done = await ask({
    title: "Erase this image?",
    body: el(".result", picture, el("p.grow", "Its bytes, its name and its embeddings are removed from all that is stored. This cannot be undone.")),
    choices: [{ text: "Erase", danger: true, run: () => call("DELETE", `images/${id}?erase=true`) }],
  });
  if (!done) return null;
  // The tab must not keep its picture or its name either.
  forgetPictures();
  forgetReceipts();
  document.dispatchEvent(new Event("erased"));
  refresh();
  const older = done.remains.find((each) => each.kind === "older_versions");
  return ask({
    title: "The image is erased",
    body: [el("p", done.effect.message), el("p", "What remains:"), el("ul", done.remains.map((each) => el("li", message(each.message))))],
    choices: older ? [{ text: "Retire versions", danger: true, next: () => retire(id, older.versions) }] : [],
    cancel: "Close",
  });
}

function retire(id, versions) {
  async function run() {
    const { retired, remains } = await call("DELETE", `images/${id}?erase=true&retire=true`);
    const left = remains.find((each) => each.kind === "older_versions")?.versions ?? [];
    return `${count(retired.length, "version")} retired.${left.length ? ` Still needed, and so kept: ${left.join(", ")}.` : ""}`;
  }
  return ask({
    title: `Retire ${count(versions.length, "version")}?`,
    body: [el("p", "Their weights are deleted, so you can no longer return to them. The live version and those of unfinished jobs stay."), namesOf(versions.map(String))],
    choices: [{ text: "Retire", danger: true, run }],
  });
}
