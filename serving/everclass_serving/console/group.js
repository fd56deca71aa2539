// One group as a form: untick strays, type a name, teach. Only images that are shown are taught.

import { act } from "./acting.js";
import { labelHint } from "./catalog.js";
import { button, el, oneAtATime, pill } from "./dom.js";
import { dismissKept, teachKept } from "./image_actions.js";
import { pagedList } from "./list.js";
import { samples, tickable, withArrowKeys } from "./pictures.js";
import { count } from "./words.js";

export function groupForm(group) {
  const grid = pagedList({ layout: "thumbs", step: 48, key: (id) => id, row: (id, at) => tickable(id, at, true, "large"), onDrawn: update });
  Object.assign(grid.body, { role: "group", ariaLabel: "Images: arrows move, space unticks, plus enlarges" });
  const chosen = (checked) => [...grid.body.querySelectorAll("input")].filter((box) => box.checked === checked).map((box) => box.value);
  const title = el("h2.grow");
  const name = el("input.grow", { type: "text", required: true, placeholder: "Name, new or known", ariaLabel: "Name of the group" });
  const teach = el("button.primary");
  const dismiss = button("Dismiss", () => act(() => {
    const unticked = new Set(chosen(false));
    return finish(dismissKept(images.filter((id) => !unticked.has(id))));
  }));
  const form = el("form.card.group", { group, leaveOut },
    el(".row.wrap.heading", title, group.likely_new ? pill("Likely a new class", "warn") : pill("Perhaps a known class")),
    el(".beside", grid.node, el(".nearest", el(".muted.small", "Nearest known class"), el("strong", group.nearest_label), samples(group.nearest_class_id, group.nearest_label))),
    el(".row.wrap.manages", name, teach, dismiss),
    labelHint(name, "A new class."));
  let { images } = group;

  function update() {
    title.textContent = count(images.length, "image");
    teach.textContent = `Teach ${count(chosen(true).length, "image")}`;
    teach.disabled = !chosen(true).length;
    dismiss.disabled = chosen(false).length === images.length;
  }

  // For images that were taught, dismissed or erased elsewhere while the form was in use.
  function leaveOut(gone) {
    images = images.filter((id) => !gone.has(id));
    if (!images.length) form.dataset.done = true;
    grid.show(images);
  }

  // The form stays as it is meanwhile, whatever is regrouped.
  async function finish(request) {
    form.dataset.busy = true;
    const done = await request.finally(() => delete form.dataset.busy);
    if (done) form.dataset.done = true;
    return done;
  }

  withArrowKeys(grid.body);
  form.oninput = () => {
    form.dataset.touched = true;
    update();
  };
  form.onsubmit = oneAtATime(teach, () => act(() => finish(teachKept(chosen(true), name.value))));
  grid.show(images);
  return form;
}
