// The one paged list. It says how much it shows, and redraws only the rows that changed.

import { button, el, fill, focus, keepingFocus } from "./dom.js";
import { steadily } from "./pointer.js";
import { note, number } from "./words.js";

const MAX_AT_ONCE = 2000;

// `row(item)` gives an element or, with `columns`, a table row's cells. A row is redrawn when
// `look(item)` changes; otherwise its own `update(item)` is called, if it has one.
export function pagedList({ row, columns, layout = "rows", step = 10, empty = "", key = (item, at) => item.id ?? at, look = (item) => item, onDrawn }) {
  const body = el(columns ? "tbody" : `.${layout}`);
  const frame = columns ? el("table", el("thead", el("tr", columns.map((name) => el("th", name)))), body) : body;
  const [problem, footer] = [el(""), el(".row.wrap.pager")];
  const node = el(".list", frame, problem, footer);
  let [source, limit, drawn, footed, latest] = [[], step, new Map(), null, 0];

  // `from` is an array, or a function from a limit to {items, next, total}. Resolves to that page, or to null.
  async function show(from = source) {
    const own = ++latest;
    source = from;
    try {
      const page = Array.isArray(from) ? { items: from.slice(0, limit), next: from.length > limit, total: from.length } : await from(limit);
      if (own === latest) node.isConnected ? steadily(() => keepingFocus(node, () => draw(page))) : draw(page);
      return page;
    } catch (failure) {
      if (own === latest && problem.dataset.cause !== failure.message) {
        problem.dataset.cause = failure.message;
        fill(problem, note("bad", failure.message), el(".pager", button("Try again", () => show(), "small")));
      }
      return null;
    }
  }

  function draw(page) {
    drawRows(page.items);
    frame.hidden = !page.items.length;
    delete fill(problem).dataset.cause;
    const { items: { length }, next, total } = page;
    const nothing = !length && (typeof empty === "function" ? empty(page) : empty);
    const state = JSON.stringify([length, Boolean(next), total, nothing]);
    if (state !== footed) {
      fill(footer, nothing && el("p.muted", nothing), next && [
        el("span.muted.small", total ? `${number(length)} of ${number(total)}` : `${number(length)} shown`),
        button("Show more", () => grow(Math.max(2 * limit, 10)), "small"),
        total > 2 * limit && total <= MAX_AT_ONCE && button("Show all", () => grow(Infinity), "small")]);
    }
    footed = state;
    onDrawn?.(page);
  }

  function drawRows(items) {
    drawn = new Map(items.map((item, at) => {
      const [id, looks] = [String(key(item, at)), JSON.stringify(look(item))];
      const kept = drawn.get(id);
      const element = kept?.looks === looks ? kept.element : columns ? el("tr", row(item).map((cell) => el("td", cell))) : row(item, at);
      element.dataset.key = id;
      element.update?.(item);
      return [id, { looks, element }];
    }));
    const wanted = new Set([...drawn.values()].map((each) => each.element));
    for (const child of [...body.children]) if (!wanted.has(child)) child.remove();
    [...wanted].forEach((element, at) => body.children[at] === element || body.insertBefore(element, body.children[at]));
  }

  async function grow(to) {
    const before = body.children.length;
    limit = to;
    await show();
    const added = body.children[before];
    if (added) focus(added.querySelector(":scope > label > input") ?? added, { preventScroll: true });
  }

  return { node, body, show, rewind: () => (limit = step) };
}

export function listOf(source, options) {
  const list = pagedList(options);
  list.show(source);
  return list.node;
}

export const tableOf = (columns, rows, empty = "", step = 10) => listOf(rows, { columns, row: (cells) => cells, empty, step });

export const namesOf = (labels) => listOf(labels, { layout: "chips", step: 20, row: (label) => el("span.chip", label) });

export const filesOf = (source, empty) =>
  listOf(source, { layout: "files", empty, row: ({ name, reason }) => el(".small", el("strong", name), ": ", note("plain", reason)) });
