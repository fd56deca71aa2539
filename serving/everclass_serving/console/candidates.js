// "Is this one?": rounds of a class's likeliest kept images, until the class is ready.

import { act } from "./acting.js";
import { call, get } from "./api.js";
import { classWithId } from "./catalog.js";
import { button, byId, el, fill, oneAtATime } from "./dom.js";
import { samples, tickable, withArrowKeys } from "./pictures.js";
import { SETTLING_MS } from "./pointer.js";
import { count, note, quoted } from "./words.js";

export const TONES = { ready: "good", unproven: "warn", weak: "bad" };
const IN_A_ROUND = 6;

export const slots = Object.fromEntries(["after-upload", "after-review", "for-class"].map((id) => [id, byId(id)]));

let isOn = false;
let asking = null; // the classes to come, the card, and whether it shows a round

export const readinessNote = ({ state, message }) => note(`${TONES[state]}.small`, `${state[0].toUpperCase()}${state.slice(1)}: ${message}.`);

// With review off there is nothing to ask about, and the job's warning says what a class needs.
export function followTeaching(batch, slot, insists = false) {
  if (isOn) askAbout(Object.keys(batch.training_by_class), slot, insists);
}

// If it `insists`, one round is shown even for a class that is ready.
export function askAbout(ids, slot, insists) {
  asking?.card.remove();
  asking = ids.length ? { ids, card: el("form.card", { tabIndex: -1 }), insists, rounds: 0 } : null;
  if (!asking) return;
  fill(slots[slot], asking.card);
  show(asking, note("busy", "Looking for more of it in the kept images."));
  if (slot !== "after-review") asking.card.scrollIntoView({ block: "nearest" }); // that one takes the place of its group
  advance(asking);
  return asking.card;
}

export function drawCandidates(status) {
  isOn = status.review_size > 0;
  if (asking?.card.checkVisibility()) advance(asking);
}

// A round stays as it is until it is answered, whatever is ranked meanwhile.
async function advance(own) {
  if (own.inRound || own.loading) return;
  const [id] = own.ids;
  own.loading = true;
  const page = await get(`classes/${id}/candidates?limit=${IN_A_ROUND}`).catch((failure) => ({ failure }));
  own.loading = false;
  if (id !== own.ids[0]) return;
  if (page.failure) return show(own, note("bad", page.failure.message));
  if (page.pending || !classWithId(id)) return show(own, note("busy", "Learning. More images follow in a few seconds."));
  const isDone = page.readiness.state === "ready" && !own.insists;
  if (isDone && !own.rounds && own.ids.length > 1) return next(own);
  if (page.message) return show(own, [readinessNote(page.readiness), el("p.muted", page.message)]);
  const goOn = () => (own.card.focus(), advance(Object.assign(own, { insists: true })));
  if (isDone) return show(own, [readinessNote(page.readiness), el(".pager", button("Ask about more", goOn, "small"))]);
  showRound(own, classWithId(id), page);
}

function next(own) {
  Object.assign(own, { ids: own.ids.slice(1), inRound: false, rounds: 0 });
  show(own, note("busy", "Looking for more of it in the kept images."));
  advance(own);
}

function show(own, content) {
  const item = classWithId(own.ids[0]);
  const close = () => (own.card.remove(), (asking = null));
  const view = el("", el(".row.heading",
    el("h2.grow", item ? `Is this ${quoted(item.label)}?` : "Is this one?"),
    own.ids.length > 1 && button("Next class", () => next(own), "small"), button("Close", close, "small", "Stop asking")), content);
  if (own.inRound || view.textContent !== own.card.textContent) fill(own.card, view);
}

function showRound(own, item, { items, readiness }) {
  const grid = withArrowKeys(el(".thumbs", { role: "group", ariaLabel: "Images: arrows move, space ticks, plus enlarges" }, items.map(({ id }, at) => tickable(id, at, false, "large"))));
  const chosen = (checked) => [...grid.querySelectorAll("input")].filter((box) => box.checked === checked).map((box) => box.value);
  const submit = el("button.primary");
  const shownAt = Date.now();
  const send = oneAtATime(submit, () => act(async () => {
    const [yes, no] = [chosen(true), chosen(false)];
    if (yes.length) await call("POST", "review/label", { body: { images: yes, label: item.label, confirmed: true } });
    // The yeses have left the queue, so this round is over even if the rest fails.
    try {
      if (no.length) await call("POST", `classes/${item.id}/candidates/reject`, { body: { images: no } });
    } finally {
      Object.assign(own, { inRound: false, insists: false, rounds: own.rounds + 1 });
      if (own.card.contains(document.activeElement)) own.card.focus({ preventScroll: true });
      own.card.style.minHeight = `${own.card.offsetHeight}px`; // so that the page does not jump between rounds
      show(own, note("busy", "Ranking again."));
    }
  }));
  // The second half of a double press must not answer a round that nobody has seen.
  own.card.onsubmit = (event) => (own.rounds && !chosen(true).length && Date.now() - shownAt < SETTLING_MS ? event.preventDefault() : send(event));
  grid.oninput = () => {
    const yes = chosen(true).length;
    submit.textContent = yes ? `Teach ${count(yes, "image")}${yes < items.length ? ", not the rest" : ""}` : "None of these";
  };
  grid.oninput();
  const hadFocus = own.card.contains(document.activeElement);
  own.inRound = true;
  show(own, [
    readinessNote(readiness),
    el("p.muted.small", "Tick every image that shows it."), grid,
    el(".muted.small", "Taught so far"), samples(item.id, item.label), submit,
  ]);
  if (hadFocus) grid.querySelector("input").focus();
}
