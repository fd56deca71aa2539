// The classes as last polled, and finding one by what somebody types.

import { pages } from "./api.js";
import { button, el, fill, show } from "./dom.js";

export let classes = [];
let [withId, withName] = [new Map(), new Map()];

const identity = (label) => label.trim().normalize("NFC").toLowerCase();

export async function loadClasses() {
  ({ items: classes } = await pages("classes?unused=true")(Infinity));
  withId = new Map(classes.map((each) => [each.id, each]));
  withName = new Map(classes.flatMap((each) => [each.label, ...each.aliases].map((label) => [identity(label), each])));
  const labels = classes.filter((each) => each.images).map((each) => each.label);
  show("labels", labels, () => labels.map((label) => new Option(label)));
}

export const classWithId = (id) => withId.get(Number(id));

export const classCalled = (label) => withName.get(identity(label));

// Without case, accents, spaces or punctuation, so that "granny smith" meets "Granny-Smith".
const plain = (text) => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f\p{P}\s]/gu, "");

export function search(text) {
  const words = text.split(/\s+/).map(plain).filter(Boolean);
  const fits = (label) => (words.length ? words.every((word) => plain(label).includes(word)) : label.includes(text.trim()));
  return classes.filter((each) => [each.label, ...each.aliases].some(fits));
}

// For each new label, the known class that differs from it only in such ways, if there is one.
export function nearlyCalled(labels) {
  const known = new Map(classes.filter((each) => each.images).map((each) => [plain(each.label), each]));
  return labels.map((label) => known.get(plain(label)));
}

// A line to go under a field for a label, which offers the classes that may be meant.
export function labelHint(input, otherwise = "No class has this name.") {
  const hint = el(".row.wrap.hint.small");
  const take = (label) => () => {
    input.value = label;
    input.focus();
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  Object.assign(input, { autocomplete: "off", autocapitalize: "off", spellcheck: false });
  input.setAttribute("list", "labels");
  input.addEventListener("input", () => {
    const isNew = classes.length > 0 && input.value.trim() && !classCalled(input.value)?.images;
    const near = isNew ? search(input.value).filter((each) => each.images).sort((a, b) => a.label.length - b.label.length) : [];
    fill(hint, isNew && el("span.muted", otherwise, near.length > 0 && " Or do you mean"), near.slice(0, 3).map((each) => button(each.label, take(each.label), "small")));
  });
  return hint;
}
