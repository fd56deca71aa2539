// Making and revoking keys.

import { caller } from "./access.js";
import { act, ask } from "./acting.js";
import { call, get, pages } from "./api.js";
import { classifiers } from "./classifiers.js";
import { button, byId, el, entry, field, fill, focus, oneAtATime, pill, ticks } from "./dom.js";
import { pagedList } from "./list.js";
import { note, quoted, someOf, when } from "./words.js";

const ROLES = { classify: "only classifies", feedback: "classifies, and gives feedback", read: "classifies, and sees everything", manage: "does everything" };
const ALL = "*";

const list = pagedList({ row: keyRow, key: (key) => key.name, empty: "No named keys yet. Give each till or program its own, so that the log tells them apart." });
byId("keys").append(list.node);
byId("new-key").onclick = oneAtATime(byId("new-key"), make);

export const drawKeys = () => list.show(pages("keys", get));

const scopeOf = ({ classifiers: names }) => (names.includes(ALL) ? "all classifiers" : someOf(names) || "no classifier");

function keyRow(key) {
  return entry([
    el("", el("strong", key.name), " ", pill(key.role), " ", key.name === caller.key && pill("yours", "busy")),
    el(".muted.small", `For ${scopeOf(key)} · ${when(key.created_at)}`),
  ], button("Revoke", () => revoke(key), "small.bad", `Revoke ${key.name}`));
}

function make() {
  const name = el("input", { required: true, pattern: "[A-Za-z0-9][A-Za-z0-9_.@\\-]{0,63}", title: "Letters, digits and _ . @ -", autocapitalize: "off", autocomplete: "off" });
  const role = el("select", Object.entries(ROLES).map(([value, does]) => new Option(`${value}: ${does}`, value)));
  const scope = ticks("For", [...classifiers.map((each) => [each.name, each.name]), [ALL, "All classifiers, later ones too"]], [caller.classifier]);
  async function run() {
    if (!scope.chosen().length) throw new Error("Tick a classifier.");
    const made = await call("POST", "keys", { body: { name: name.value, role: role.value, classifiers: scope.chosen() } });
    return () => reveal(made);
  }
  return act(() => ask({ title: "A new key", body: [field("Name", name), field("Role", role), scope], choices: [{ text: "Create", run }] }));
}

// On the page rather than in a dialog, where one Escape would lose it.
function reveal({ name, key }) {
  const secret = el("input.grow", { value: key, readOnly: true, ariaLabel: `The key ${name}`, onfocus: () => secret.select() });
  const copy = () => act(async () => (await navigator.clipboard.writeText(key), "The key is copied."));
  const view = el(".note.good", el("p", `Copy the key ${quoted(name)} now: it is not stored, and cannot be shown again.`),
    el(".row.wrap", secret, navigator.clipboard && button("Copy", copy), button("Done", () => fill(view).remove())));
  byId("secrets").append(view);
  focus(secret);
}

const revoke = (key) => act(() => ask({
  title: `Revoke ${quoted(key.name)}?`,
  body: [
    el("p", `Whatever uses this ${key.role} key, for ${scopeOf(key)}, is refused from now on. It cannot be brought back.`),
    key.name === caller.key && note("warn", "It is the key that you are signed in with."),
  ],
  choices: [{ text: "Revoke", danger: true, run: async () => (await call("DELETE", `keys/${encodeURIComponent(key.name)}`), `${quoted(key.name)} is revoked.`) }],
}));
