// One group as a form: untick strays, type a name, teach. Only images that are shown are taught.

import { act, ask } from "./acting.js";
import { labelHint } from "./catalog.js";
import { button, el, oneAtATime, pill } from "./dom.js";
import { dismissKept, teachKept } from "./image_actions.js";
import { pagedList } from "./list.js";
import { samples, tickable, withArrowKeys } from "./pictures.js";
import { count } from "./words.js";

export function groupForm(group) {
  const grid = pagedList({ layout: "thumbs", step: 48, row: (id, at) => tickable(id, at, true), onDrawn: update });
  Object.assign(grid.body, { role: "group", ariaLabel: "Images: arrows move, space unticks" });
  const boxes = () => [...grid.body.querySelectorAll("input")];
  const ticked = () => boxes().filter((box) => box.checked).map((box) => box.value);
  const name = el("input.grow", { type: "text", required: true, placeholder: "Name, new or known", ariaLabel: "Name of the group" });
  const teach = el("button.primary");
  const dismiss = button("Dismiss", () => act(() => ask({
    title: `Dismiss ${count(ticked().length, "image")}?`,
    body: el("p", "They are deleted without being taught."),
    choices: [{ text: "Dismiss", danger: true, run: () => finish(dismissKept(ticked())) }],
  })));
  const form = el("form.card.group", { group },
    el(".row.wrap.heading", el("h2.grow", count(group.images.length, "image")), group.likely_new ? pill("Likely a new class", "warn") : pill("Perhaps a known class")),
    el(".beside", grid.node, el(".nearest", el(".muted.small", "Nearest known class"), el("strong", group.nearest_label), samples(group.nearest_class_id, group.nearest_label))),
    el(".row.wrap", name, teach, dismiss),
    labelHint(name, "A new class."));

  function update() {
    teach.textContent = `Teach ${count(ticked().length, "image")}`;
    teach.disabled = dismiss.disabled = !ticked().length;
  }

  async function finish(request) {
    const done = await request;
    form.dataset.done = true;
    return done;
  }

  withArrowKeys(grid.body);
  form.oninput = () => {
    form.dataset.touched = true;
    update();
  };
  form.onsubmit = oneAtATime(teach, () => act(() => finish(teachKept(ticked(), name.value))));
  grid.show(group.images);
  return form;
}
