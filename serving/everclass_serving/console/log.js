// The log, with each change's key and values, and its filters.

import { address, amend } from "./address.js";
import { newest, pages } from "./api.js";
import { classWithId } from "./catalog.js";
import { byId, el, folded } from "./dom.js";
import { pagedList } from "./list.js";
import { count, when } from "./words.js";

const VALUES_UNFOLDED = 3;
const form = byId("log-filters");
const list = pagedList({ row: logRow, empty: () => (filters().length ? "No entry matches." : "Nothing has happened yet.") });
byId("log").append(list.node);
form.onsubmit = (event) => event.preventDefault();
form.oninput = () => {
  amend(Object.fromEntries(new FormData(form)));
  list.rewind();
  drawLog();
};

const filters = () => [...form.elements].map(({ name }) => [name, address().query[name]?.trim()]).filter(([, value]) => value);

export function drawLog() {
  for (const input of form.elements) if (input !== document.activeElement) input.value = address().query[input.name] ?? "";
  const query = String(new URLSearchParams(filters().map(([name, value]) => [name, form[name].type === "date" ? midnight(value, name === "until") : value])));
  if (query) form.parentElement.open = true;
  return list.show(query ? pages(`log?order=newest&${query}`) : newest("log"));
}

// Of the reader's own day: the one that starts it, or ends it.
function midnight(date, ends) {
  const time = new Date(`${date}T00:00`);
  time.setDate(time.getDate() + ends);
  return time.toJSON() ?? date;
}

function logRow({ action, detail, at, actor, key, old, new: now }) {
  const shown = (value) => (value === null || value === undefined ? "none" : String(value));
  const values = Object.keys({ ...old, ...now }).map((name) => el(".small", el("span.muted", `${nameOf(name)}: `), `${shown(old[name])} → ${shown(now[name])}`));
  return el("", el("strong", action), ` ${detail}`,
    values.length > VALUES_UNFOLDED ? folded(`${count(values.length, "value")} changed`, values) : values,
    el(".muted.small", `${when(at)} · ${actor}`, key && ` · key ${key}`));
}

const nameOf = (path) => path.replace(/^class\.(\d+)\.(?!label$)/, (_, id) => `${classWithId(id)?.label ?? `class ${id}`}: `).replace(/^(class|batch|job)\.(\d+)\./, "$1 $2 ").replace(/^live_version$/, "live version");
