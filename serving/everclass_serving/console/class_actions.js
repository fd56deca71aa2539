// Editing classes.

import { act, ask } from "./acting.js";
import { href } from "./address.js";
import { call, save } from "./api.js";
import { classCalled, labelHint } from "./catalog.js";
import { button, el, field } from "./dom.js";
import { samples, sideBySide } from "./pictures.js";
import { queryOf, settled } from "./reading.js";
import { count, quoted, valueText } from "./words.js";

const caption = (item) => [el("strong", item.label), " ", el("span.muted.whole", count(item.images, "image"))];

export const photosOfBoth = (one, other, many) => sideBySide(...[one, other].map((item) => [caption(item), samples(item.id, item.label, { many })]));

export const rename = (item) => act(() => {
  const input = el("input", { value: item.label, required: true });
  async function run() {
    const done = await call("PATCH", `classes/${item.id}`, { body: { label: input.value } });
    return `${quoted(item.label)} is now ${quoted(done.label)}. ${done.effect.message}`;
  }
  return ask({ title: `Rename ${quoted(item.label)}`, body: field("New label", input), choices: [{ text: "Rename", run }] });
});

// Without a target, it asks for one first.
export const merge = (source, given) => act(async () => {
  const target = given ?? (await chooseTarget(source));
  async function run() {
    const done = await call("POST", `classes/${source.id}/merge`, { body: { into: target.id } });
    if (!given) location.replace(href("classes", target.id));
    return `${quoted(source.label)} is merged into ${quoted(target.label)}. ${done.effect.message}`;
  }
  return target && ask({
    title: `Merge ${quoted(source.label)} into ${quoted(target.label)}?`,
    body: [el("p", "They become one class for good: a rollback does not part them."), photosOfBoth(source, target, 8)],
    wide: true,
    choices: [{ text: "Merge", danger: true, run }],
  });
});

function chooseTarget(source) {
  const input = el("input", { required: true });
  function run() {
    const target = classCalled(input.value);
    if (!target) throw new Error(`No class is called ${quoted(input.value)}: pick one from the list.`);
    if (target.id === source.id) throw new Error("That is the same class: name another.");
    return target;
  }
  return ask({ title: `Merge ${quoted(source.label)} into`, body: [field("The other class", input), labelHint(input)], choices: [{ text: "Next", run }] });
}

export const remove = (item) => act(() => {
  async function run() {
    const done = await call("DELETE", `classes/${item.id}`);
    location.replace(href("classes"));
    return `${quoted(item.label)} is removed. ${done.effect.message}`;
  }
  return ask({
    title: `Remove ${quoted(item.label)}?`,
    body: [
      el("p", `It is no longer predicted, and its ${count(item.images, "image")} can come back only by a new upload. A trained backbone keeps what it learned until a rebuild.`),
      samples(item.id, item.label),
    ],
    choices: [{ text: "Remove", danger: true, run }],
  });
});

export const editMetadata = (item) => act(() => {
  const input = (value, name) => el("input.grow", { value, ariaLabel: name, placeholder: name });
  const pair = ([key, value] = ["", ""]) => el(".row.pair", input(key, "Key"), input(valueText(value), "Value"));
  const rows = el("", Object.entries(item.metadata).map(pair), pair());
  async function run() {
    const typed = [...rows.children].map(({ children: [key, value] }) => [key.value.trim(), value.value]).filter(([, value]) => value);
    const keys = typed.map(([key]) => key);
    if (keys.includes("")) throw new Error("A value has no key.");
    const twice = keys.find((key, at) => keys.indexOf(key) < at);
    if (twice) throw new Error(`The key ${quoted(twice)} is there twice.`);
    // A value that was not touched keeps its type.
    const pairs = typed.map(([key, value]) => [key, valueText(item.metadata[key]) === value ? item.metadata[key] : value]);
    await call("PATCH", `classes/${item.id}`, { body: { metadata: Object.fromEntries(pairs) } });
    return `The metadata of ${quoted(item.label)} is saved.`;
  }
  return ask({
    title: `Metadata of ${quoted(item.label)}`,
    body: [el("p", "It is returned with each prediction. An empty value deletes its key."), rows, button("Add a key", () => rows.appendChild(pair()).firstChild.focus(), "small")],
    choices: [{ text: "Save", run }],
  });
});

export const importMetadata = (file) => act(async () => {
  const done = await settled((options) => call("POST", `metadata?${queryOf(options)}`, { body: file }), {}, ["encoding"]);
  return [`Set ${done.keys.join(", ")} for ${count(done.classes, "class")}.`, ...done.notes].join(" ");
});

export const download = () => act(async () => {
  save(await call("GET", "download", { blob: true }), "images.tar");
  return "The images are in images.tar.";
});
