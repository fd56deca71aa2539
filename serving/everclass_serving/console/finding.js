// Finding an image by its name or id, also one that is no longer in use.

import { act } from "./acting.js";
import { address, amend } from "./address.js";
import { pages } from "./api.js";
import { action, byId, el, pill } from "./dom.js";
import { erase } from "./erasing.js";
import { editable, labelKept } from "./image_actions.js";
import { pagedList } from "./list.js";
import { keptThumbnail, thumbnail } from "./pictures.js";

const STATES = { aside: "its batch is set aside", deleted: "deleted", kept: "kept for review" };

const list = pagedList({ row: foundRow, step: 5, empty: "No image has such a name or id." });
const results = new Map();
let revision = null;
byId("found").append(list.node);
byId("find-form").onsubmit = (event) => {
  event.preventDefault();
  amend({ image: byId("find").value.trim() });
  results.clear();
  list.rewind();
  drawFound({ revision });
};
document.addEventListener("changed", () => results.clear());

// A search reads every image's record, so it is repeated only after an edit.
export async function drawFound(changes) {
  const { image: text = "" } = address().query;
  byId("find").defaultValue = text;
  byId("found").hidden = !text;
  if (changes.revision !== revision) results.clear();
  ({ revision } = changes);
  const route = `images?${new URLSearchParams({ q: text })}`;
  if (text) await list.show(async (limit) => results.get(route + limit) ?? results.set(route + limit, await pages(route)(limit)).get(route + limit));
}

function foundRow(image) {
  const { id, name, state, label } = image;
  const picture = (size) => (state === "deleted" ? el(`span.thumb.${size}`, "deleted") : (state === "kept" ? keptThumbnail : thumbnail)(id, name, size));
  return el(".row.top", state === "in use" ? editable(id, name) : picture(""),
    el(".grow", el("", name), el(".small", label && `${label} `, STATES[state] && pill(STATES[state])),
      el(".row.wrap.hint", state === "kept" && action("Label", () => labelKept(image, "Kept for review.", ""), "small"),
        action("Erase", () => act(() => erase(id, el("", picture("huge"), el("p.small", name)))), "small.bad", `Erase ${name}`))));
}
