// Editing classes.

import { act, ask, askFirst, lossesOf, previewed, unlessItLoses } from "./acting.js";
import { href } from "./address.js";
import { call, get, save } from "./api.js";
import { classCalled, classes, labelHint } from "./catalog.js";
import { button, el, field } from "./dom.js";
import { namesOf } from "./list.js";
import { samples, sideBySide } from "./pictures.js";
import { queryOf, settled } from "./reading.js";
import { count, quoted, valueText } from "./words.js";

const caption = (item) => [el("strong", item.label), " ", el("span.muted.whole", count(item.images, "image"))];

const asItIs = ({ id }) => get(`classes/${id}`);

export const photosOfBoth = (one, other, many) => sideBySide(...[one, other].map((item) => [caption(item), samples(item.id, item.label, { many })]));

export const rename = (item) => act(() => {
  const input = el("input", { value: item.label, required: true });
  const run = () => unlessItLoses(
    previewed("PATCH", `classes/${item.id}`, { label: input.value }),
    (plan) => ({ title: `Rename ${quoted(item.label)} to ${quoted(input.value)}?`, body: lossesOf(plan), text: "Rename" }),
    (done) => `${quoted(item.label)} is now ${quoted(done.label)}. ${done.effect.message}`);
  return ask({ title: `Rename ${quoted(item.label)}`, body: field("New label", input), choices: [{ text: "Rename", run }] });
});

export const removeAlias = (item, alias) => act(() => askFirst(
  previewed("DELETE", `classes/${item.id}/aliases?${new URLSearchParams({ alias })}`),
  (plan) => ({ title: `Remove the alias ${quoted(alias)}?`, body: lossesOf(plan), text: "Remove" }),
  (done) => `${quoted(alias)} no longer reaches ${quoted(done.label)}.`));

// Without a target, it asks for one first.
export const merge = (source, given) => act(async () => {
  const target = given ?? (await chooseTarget(source));
  async function question(plan) {
    const [from, into] = await Promise.all([source, target].map(asItIs));
    return { title: `Merge ${quoted(from.label)} into ${quoted(into.label)}?`, body: [lossesOf(plan), photosOfBoth(from, into, 8)], wide: true, text: "Merge" };
  }
  return target && askFirst(previewed("POST", `classes/${source.id}/merge`, { into: target.id }), question, (done) => {
    if (!given) location.replace(href("classes", target.id));
    return `${quoted(source.label)} is merged into ${quoted(done.label)}. ${done.effect.message}`;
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

export const remove = (item) => act(() => askFirst(
  previewed("DELETE", `classes/${item.id}`),
  async (plan) => ({
    title: `Remove ${quoted((await asItIs(item)).label)}?`,
    body: [
      lossesOf({ ...plan, lost_classes: [] }),
      el("p", "It is no longer predicted, and its metadata and aliases go too. Only a new upload brings it back. A trained backbone keeps what it learned until a rebuild."),
      samples(item.id, item.label),
    ],
    text: "Remove",
  }),
  (done) => (location.replace(href("classes")), `${quoted(done.label)} is removed. ${done.effect.message}`)));

// Sets just these keys, of which undefined deletes one, so that another tab's keys stay.
async function changeMetadata(item, changes) {
  const { metadata } = await asItIs(item);
  await call("PATCH", `classes/${item.id}`, { body: { metadata: { ...metadata, ...changes } } });
  const former = Object.fromEntries(Object.keys(changes).map((key) => [key, Object.hasOwn(metadata, key) ? metadata[key] : undefined]));
  return { text: `The metadata of ${quoted(item.label)} is saved.`, undo: () => changeMetadata(item, former) };
}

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
    const deleted = Object.keys(item.metadata).filter((key) => !keys.includes(key)).map((key) => [key, undefined]);
    return changeMetadata(item, Object.fromEntries([...deleted, ...typed.filter(([key, value]) => valueText(item.metadata[key]) !== value)]));
  }
  return ask({
    title: `Metadata of ${quoted(item.label)}`,
    body: [el("p", "It is returned with each prediction. An empty value deletes its key."), rows, button("Add a key", () => rows.appendChild(pair()).firstChild.focus(), "small")],
    choices: [{ text: "Save", run }],
  });
});

export const importMetadata = (file) => act(async () => {
  const described = classes.filter((each) => Object.keys(each.metadata).length);
  const agreed = !described.length || (await ask({
    title: `Import ${file.name}?`,
    body: [el("p", `Its cells replace the values of the same keys, and an empty cell deletes one. ${count(described.length, "class")} may lose values:`), namesOf(described.map((each) => each.label))],
    choices: [{ text: "Import", danger: true, next: () => true }],
  }));
  if (!agreed) return null;
  const done = await settled((options) => call("POST", `metadata?${queryOf(options)}`, { body: file }), {}, ["encoding"]);
  return [`Set ${done.keys.join(", ")} for ${count(done.classes, "class")}.`, ...done.notes].join(" ");
});

export const download = () => act(async () => {
  save(await call("GET", "download", { blob: true }), "images.tar");
  return "The images are in images.tar.";
});
