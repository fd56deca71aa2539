// Choosing, making and deleting classifiers.

import { caller, consoleOf } from "./access.js";
import { act, ask } from "./acting.js";
import { address } from "./address.js";
import { call, get, pages } from "./api.js";
import { button, byId, el, entry, field, oneAtATime, pill, show } from "./dom.js";
import { pagedList } from "./list.js";
import { count, note, quoted } from "./words.js";

export let classifiers = [];

const list = pagedList({ row: classifierRow, key: (each) => each.name, look: ({ loaded, ...rest }) => rest });
let recipes = [];
byId("classifiers").append(list.node);
byId("new-classifier").onclick = oneAtATime(byId("new-classifier"), make);
byId("classifier").onchange = ({ target }) => location.assign(`${linkTo(classifiers[target.selectedIndex])}#${address().page}`);

const linkTo = (it) => consoleOf(it.default ? null : it.name);

// With only one, the header does not speak of classifiers.
export async function loadClassifiers() {
  ({ items: classifiers } = await pages("classifiers")(Infinity));
  const names = classifiers.map((each) => each.name);
  byId("classifier").hidden = names.length < 2 && classifiers[0]?.default !== false;
  show("classifier", names, () => names.map((name) => new Option(name)));
  byId("classifier").value = caller.classifier;
}

export function drawClassifiers(status) {
  ({ recipes } = status);
  return list.show(classifiers);
}

const facts = (it) => (it.live_version ? `${count(it.classes, "class")}, version ${it.live_version}` : "No model yet") + (it.open_jobs ? `, ${count(it.open_jobs, "open job")}` : "");

function classifierRow(it) {
  return entry([
    el("", el("a", { href: linkTo(it) }, el("strong", it.name)), " ", it.default && pill("default"), " ", it.name === caller.classifier && pill("shown here", "busy")),
    el("", facts(it)),
    el(".muted.small", `API at ${linkTo(it)}v1`, it.recipe && ` · recipe ${it.recipe}`),
  ], !it.default && button("Delete", () => remove(it), "small.bad", `Delete ${it.name}`));
}

function make() {
  const name = el("input", { required: true, autocapitalize: "off", autocomplete: "off", spellcheck: false });
  const recipe = el("select", new Option("The default classifier's", ""), recipes.map((each) => new Option(each)));
  const run = async () => location.assign(linkTo(await call("POST", "classifiers", { body: { name: name.value.trim(), recipe: recipe.value || null } })));
  return act(() => ask({
    title: "A new classifier",
    body: [el("p", "It has its own classes, images, versions and threshold."), field("Name", name), field("Recipe", recipe)],
    choices: [{ text: "Create", run }],
  }));
}

const remove = ({ name }) => act(async () => {
  const find = async () => (await pages("classifiers", get)(Infinity)).items.find((each) => each.name === name) ?? Promise.reject(new Error(`${quoted(name)} has been deleted meanwhile.`));
  const [shown, typed] = [await find(), el("input", { required: true, autocapitalize: "off", autocomplete: "off" })];
  async function run() {
    if (typed.value.trim() !== name) throw new Error(`Type ${name} to delete it.`);
    if ((await find()).created_at !== shown.created_at) throw new Error("Another classifier has taken this name meanwhile, so nothing was deleted.");
    await call("DELETE", `classifiers/${encodeURIComponent(name)}`);
    if (name === caller.classifier) location.assign(`${consoleOf()}#service`);
    return `${quoted(name)} is deleted.`;
  }
  return ask({
    title: `Delete ${quoted(name)}?`,
    body: [el("p", `${facts(shown)}.`), note("warn", "All of its images, classes, versions and log are deleted for good, and keys lose their access to it."), field("Its name, to confirm", typed)],
    choices: [{ text: "Delete", danger: true, run }],
  });
});
