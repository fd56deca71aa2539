// Building elements. Children that are strings become text nodes, so no label is ever markup.

import { SETTLING_MS, steadily } from "./pointer.js";

export const byId = (id) => document.getElementById(id);

// As in el("a.muted", { href }, "text"). The properties may be left out.
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  return fill(node, ...children);
}

export function fill(node, ...children) {
  keepingFocus(node, () => node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0)));
  return node;
}

const drawnFrom = new WeakMap();

// Redraws only when the data changed, so that polling takes away no selection.
export function show(id, data, draw) {
  const node = byId(id);
  const text = JSON.stringify([data]);
  if (drawnFrom.get(node) === text) return;
  drawnFrom.set(node, text);
  steadily(() => fill(node, draw()));
}

export function keepingFocus(host, change) {
  const active = document.activeElement;
  const restore = host.contains(active) && rememberFocus();
  change();
  if (restore && (document.activeElement !== active || !active.checkVisibility())) restore();
}

// Returns a function that focuses the same control again, or its redrawn twin, or what took its place.
export function rememberFocus() {
  const active = document.activeElement;
  const nameOf = (node) => node.ariaLabel ?? node.textContent;
  const path = [];
  for (let node = active; node.parentElement; node = node.parentElement) {
    path.push({ host: node.parentElement, key: node.dataset.key, at: [...node.parentElement.children].indexOf(node) });
  }
  return () => {
    if (active.checkVisibility()) return active.focus({ preventScroll: true });
    const { host, key, at } = path.find((each) => each.host.checkVisibility());
    const rows = [...host.children];
    const same = key === undefined ? host : rows.find((each) => each.dataset.key === key);
    const twin = same && [...same.querySelectorAll(active.localName)].find((each) => nameOf(each) === nameOf(active) && each.checkVisibility());
    focus(twin ?? same ?? rows[at] ?? rows.at(-1) ?? host, { preventScroll: true });
  };
}

export function focus(node, options) {
  if (node.tabIndex < 0) node.tabIndex = -1; // so that a heading or a row can take it
  node.focus(options);
}

// Wraps a handler so that `control` does nothing more until it is done. Disabling it would drop the focus.
export function oneAtATime(control, handler) {
  return async (event) => {
    event.preventDefault();
    if (control.ariaDisabled === "true") return;
    control.ariaDisabled = "true";
    // A second press of Enter counts as little as a second click.
    const settled = event.type === "click" && !event.detail && new Promise((resolve) => setTimeout(resolve, SETTLING_MS));
    try {
      await handler(event);
    } finally {
      await settled;
      control.ariaDisabled = null;
    }
  };
}

// `name` is what a screen reader calls it, where the content alone would not tell it from its neighbours.
export function button(content, onclick, classes = "", name = null) {
  const node = el(`button.${classes}`, { type: "button", ariaLabel: name }, content);
  node.onclick = oneAtATime(node, onclick);
  return node;
}

// A button that changes something, which a key that only reads does not see.
export const action = (content, onclick, classes = "", name = null) => button(content, onclick, `manages.${classes}`, name);

// Boxes to tick, each [value, text]. `chosen()` gives the ticked values.
export function ticks(legend, options, ticked) {
  const boxes = options.map(([value]) => el("input", { type: "checkbox", value, checked: ticked.includes(value) }));
  const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value);
  return el("fieldset", { chosen }, el("legend.small.muted", legend), options.map(([, text], at) => el("label.check", boxes[at], text)));
}

export function bar(fraction, tone = "") {
  const done = el("div");
  done.style.width = `${100 * fraction}%`;
  return el(`.bar.${tone}`, done);
}

export const pill = (text, tone = "") => el(`span.pill.${tone}`, text);

// A row of a list. Its buttons stand beside its text, or on a phone under it.
export const entry = (text, actions) => el(".entry", el(".grow", text), el(".row.wrap.actions", actions));

export const field = (name, input) => el("label.field", el("span.small.muted", name), input);

export const folded = (title, content, open = false) => el("details", { open }, el("summary", title), content);
