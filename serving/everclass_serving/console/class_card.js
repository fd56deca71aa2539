// One class: what can be done with it, and its images.

import { address, amend } from "./address.js";
import { pages } from "./api.js";
import { askAbout, readinessNote } from "./candidates.js";
import { classWithId } from "./catalog.js";
import { editMetadata, merge, remove, removeAlias, rename } from "./class_actions.js";
import { action, button, byId, el, fill, focus, show } from "./dom.js";
import { editable } from "./image_actions.js";
import { pagedList } from "./list.js";
import { basis, count, metadataText, percent } from "./words.js";

let images = null; // the list, and whose it is

export function focusCard() {
  focus(byId("class-name"), { preventScroll: true });
  byId("class-card").scrollIntoView({ block: "nearest" });
}

export function drawCard(id, score) {
  const item = classWithId(id);
  byId("class-card").hidden = !id;
  byId("class-name").textContent = item?.label ?? "No such class";
  byId("class-photos").hidden = !item;
  show("class-facts", [item, score], () => (item ? facts(item, score) : el("p.muted", "It may have been merged or removed.")));
  if (!item) return null;
  const exemplars = Boolean(address().query.exemplars);
  Object.assign(byId("exemplars"), {
    checked: exemplars,
    onchange: ({ target }) => (amend({ exemplars: target.checked && "1" }), drawCard(id, score)),
  });
  const route = `classes/${id}/images?exemplars=${exemplars}`;
  if (images?.route !== route) {
    const empty = exemplars ? "No phase has chosen exemplars for it yet." : "No image of it is in use.";
    images = { route, list: pagedList({ layout: "thumbs", step: 24, empty, row: (image) => editable(image.id, image.name) }) };
    fill(byId("class-images"), images.list.node);
  }
  return images.list.show(async (limit) => ({ ...(await pages(route)(limit)), total: exemplars ? null : item.images }));
}

const facts = (item, score) => [
  el("p.muted", count(item.images, "image"), score && ` · ${percent(score.value)} right of ${basis(score)}`),
  readinessNote(item.readiness),
  item.aliases.length > 0 && el("p.chips.small", el("span.muted", "Also reached as"),
    item.aliases.map((alias) => el("span.chip", alias, action("×", () => removeAlias(item, alias), "bare", `Remove the alias ${alias}`)))),
  metadataText(item.metadata) && el("p.small", metadataText(item.metadata)),
  el(".row.wrap.manages",
    item.live && button("Find more", () => askAbout([item.id], "for-class", true).focus(), "small"),
    button("Rename", () => rename(item), "small"), button("Merge", () => merge(item), "small"),
    button("Edit metadata", () => editMetadata(item), "small"), button("Remove", () => remove(item), "small.bad")),
];
