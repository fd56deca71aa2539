// Erasing an image: the question, and then what still derives from it.

import { act, ask, refresh } from "./acting.js";
import { call, get } from "./api.js";
import { followChanges } from "./changes.js";
import { action, el } from "./dom.js";
import { namesOf } from "./list.js";
import { count, message, someOf } from "./words.js";

export async function erase(id, picture) {
  const done = await ask({
    title: "Erase this image?",
    body: el(".result", picture, el("p.grow", "Its bytes, its name and its embeddings are removed from all that is stored. This cannot be undone.")),
    choices: [{ text: "Erase", danger: true, run: () => call("DELETE", `images/${id}?erase=true`) }],
  });
  if (!done) return null;
  // The tab must not keep its picture or its name either. If this fails, the next poll sees to it.
  const [derived] = await Promise.all([get("console/derived"), followChanges()].map((each) => each.catch(() => null)));
  refresh();
  const older = done.remains.find((each) => each.kind === "older_versions")?.versions.filter((each) => derived?.retirable.includes(each));
  return ask({
    title: "The image is erased",
    body: [el("p", done.effect.message), el("p", "What remains:"), el("ul", done.remains.map((each) => el("li", message(each.message))))],
    choices: older?.length ? [{ text: "Retire versions", danger: true, next: () => retire(older) }] : [],
    cancel: "Close",
  });
}

export const retire = (versions) => ask({
  title: `Retire ${count(versions.length, "version")}?`,
  body: [el("p", "Their weights are deleted, so you can no longer return to them."), namesOf(versions.map((each) => `Version ${each}`))],
  choices: [{ text: "Retire", danger: true, run: async () => (await call("POST", "models/retire", { body: { versions } }), `${count(versions.length, "version")} retired.`) }],
});

// What is left to do after erasures.
export const derivedNote = ({ retirable, needs_rebuild: needsRebuild }) => (needsRebuild || retirable.length > 0) && el(".note.warn.small",
  needsRebuild && el("p", "The live version may have been trained on an erased image. Rebuild, and then retire it."),
  retirable.length > 0 && el(".row.wrap",
    el(".grow", `${retirable.length > 1 ? "Versions" : "Version"} ${someOf(retirable.map(String))} may derive from an erased image.`),
    action(`Retire ${count(retirable.length, "version")}`, () => act(() => retire(retirable)), "small")));
