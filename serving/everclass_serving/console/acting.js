// The one way to run an action and show its outcome, the one dialog that asks first, and previews.

import { call } from "./api.js";
import { button, byId, el, fill, focus, rememberFocus } from "./dom.js";
import { namesOf } from "./list.js";
import { steadily } from "./pointer.js";
import { count, message, note } from "./words.js";

const SUCCESS_SHOWN_MS = 15_000;

export const refresh = () => document.dispatchEvent(new Event("changed"));

export const isOutdated = ({ code }) => code === "outcome_changed" || code === "live_changed";

// `task` returns what it did, in a sentence or as {text, undo}, or nothing if it was called off.
// A failure stays until it is closed, and an undo until the next action.
export async function act(task) {
  fill(byId("outcome"));
  try {
    const done = await task();
    if (done) tell("good", done.text ?? done, done.undo);
  } catch (failure) {
    tell("bad", failure.message);
  }
  refresh();
}

function tell(tone, text, undo) {
  const outcome = el(`.note.row.${tone}`, el(".grow", message(text)), undo && button("Undo", () => act(undo), "small"), button("Close", () => outcome.remove(), "small"));
  steadily(() => byId("outcome").append(outcome));
  if (tone === "good" && !undo) setTimeout(() => outcome.remove(), SUCCESS_SHOWN_MS);
}

// Resolves to the result of the choice that is taken, or to null. A choice is {text, danger} with either
//   run:  done while the dialog stays open, so that a failure is shown beside what was typed; or
//   next: done once it has closed, as is a function that `run` returns.
// Enter takes the first choice. The focus starts on `start`, the first field, or something harmless.
// Leaving the page closes it, and so does the erasure of an image that it shows.
export function ask({ title, body, choices = [], start, wide = false, cancel = choices.length ? "Cancel" : "Close" }) {
  const restoreFocus = rememberFocus();
  const { promise, resolve } = Promise.withResolvers();
  const heading = el("h2", title);
  const problem = el(".problem");
  const buttons = choices.map(({ text, danger }, at) =>
    el(`button.${danger ? "bad" : at ? "" : "primary"}`, { formNoValidate: at > 0 }, text));
  const leave = cancel && button(cancel, () => close(running));
  const form = el("form", heading, el(".content", { tabIndex: 0, role: "group", ariaLabel: "Details" }, body), problem, el(".row.wrap.choices", buttons, leave));
  const dialog = el(`dialog.${wide ? "wide" : ""}`, { ariaLabel: title }, form);
  const listening = new AbortController();
  let running = null; // closing does not stop it, so its outcome then goes to the caller

  function close(result) {
    if (!dialog.isConnected) return;
    listening.abort();
    steadily(() => dialog.remove());
    restoreFocus();
    resolve(Promise.resolve(result).then((it) => (typeof it === "function" ? it() : it)));
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (running || !choices.length) return;
    const pressed = event.submitter ?? buttons[0];
    const { run, next } = choices[buttons.indexOf(pressed)];
    if (next) return close(next);
    fill(problem);
    pressed.ariaDisabled = "true";
    try {
      close(await (running = Promise.resolve().then(run)));
    } catch (failure) {
      steadily(() => fill(problem, note("bad", failure.message)));
      refresh();
    }
    running = pressed.ariaDisabled = null;
  };
  dialog.onclose = () => (cancel ? close(running) : dialog.showModal());
  if (cancel) addEventListener("hashchange", () => close(running), listening);
  document.addEventListener("erased", ({ detail: ids }) => ids.some((id) => dialog.querySelector(`[data-image="${id}"]`)) && close(running), listening);
  steadily(() => (document.body.append(dialog), dialog.showModal()));
  const first = start ?? form.querySelector("input:not([type=checkbox]), select") ?? (choices[0]?.danger ? leave : heading);
  focus(first);
  first.select?.();
  return promise;
}

// An action that has a dry run. `commit` does just what a `preview` said, or is refused.
export function previewed(method, route, body) {
  const send = (query, harmless) => call(method, `${route}${route.includes("?") ? "&" : "?"}${query}`, { body, harmless });
  return { preview: () => send("dry_run=true", true), commit: (plan) => send(`expect=${plan.expect}`, false) };
}

// Shows an action's plan and asks. If the plan is out of date by the answer, it asks about the new one.
// `question(plan)` gives {title, body, text} and options of `ask`; `done(answer, plan)` the outcome.
export async function askFirst(action, question, done, given = null, refusal = null) {
  const plan = given ?? (await action.preview());
  const { text, body, danger = true, ...options } = await question(plan);
  const location = window.location.hash;
  async function run() {
    try {
      return done(await action.commit(plan), plan);
    } catch (failure) {
      if (!isOutdated(failure)) throw failure;
      const now = await action.preview();
      return () => (location === window.location.hash ? askFirst(action, question, done, now, failure) : Promise.reject(failure));
    }
  }
  return ask({ ...options, body: [refusal && outdatedNote(refusal), body], choices: [{ text, danger, run }] });
}

// For a dialog's `run`: does it at once if nothing is lost, and otherwise gives a function that asks first.
export async function unlessItLoses(action, question, done) {
  const plan = await action.preview();
  if (plan.lost_classes.length || plan.losses.length) return () => askFirst(action, question, done, plan);
  return done(await action.commit(plan), plan);
}

export const outdatedNote = ({ message: text }) => note("bad", text.replace(/: preview it again\.$/, ". This is what it would do now."));

export const lossesOf = ({ losses, lost_classes: lost, stopped_jobs: stopped }, noClass = null) => [
  losses.length > 0 && el("p", losses.join(" ")),
  lost.length ? el(".note.warn", el("p", `The model loses ${count(lost.length, "class")}:`), namesOf(lost)) : noClass,
  stopped.map((job) => note("warn", `Job ${job} stops unfinished.`)),
];
