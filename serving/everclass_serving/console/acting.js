// The one way to run an action and show its outcome, and the one dialog that asks first.

import { button, byId, el, fill, focus, rememberFocus } from "./dom.js";
import { message, note } from "./words.js";

const SUCCESS_SHOWN_MS = 15_000;

export const refresh = () => document.dispatchEvent(new Event("changed"));

// `task` returns what it did, in a sentence, or nothing if it was called off. A failure stays until it is closed.
export async function act(task) {
  fill(byId("outcome"));
  try {
    const done = await task();
    if (done) tell("good", done);
  } catch (failure) {
    tell("bad", failure.message);
  }
  refresh();
}

function tell(tone, text) {
  const outcome = el(`.note.row.${tone}`, el(".grow", message(text)), button("Close", () => outcome.remove(), "small"));
  byId("outcome").append(outcome);
  if (tone === "good") setTimeout(() => outcome.remove(), SUCCESS_SHOWN_MS);
}

// Resolves to the result of the choice that is taken, or to null. A choice is {text, danger} with either
//   run:  done while the dialog stays open, so that a failure is shown beside what was typed; or
//   next: done once it has closed.
// Enter takes the first choice. The focus starts on `start`, the first field, or something harmless.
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
  let running = null; // closing does not stop it, so its outcome then goes to the caller

  function close(result) {
    if (!dialog.isConnected) return;
    dialog.remove();
    restoreFocus();
    resolve(Promise.resolve().then(() => (typeof result === "function" ? result() : result)));
  }

  form.onsubmit = async (event) => {
    event.preventDefault();
    if (running) return;
    const pressed = event.submitter ?? buttons[0];
    const { run, next } = choices[buttons.indexOf(pressed)];
    if (next) return close(next);
    fill(problem);
    pressed.ariaDisabled = "true";
    try {
      close(await (running = Promise.resolve().then(run)));
    } catch (failure) {
      fill(problem, note("bad", failure.message));
      refresh();
    }
    running = pressed.ariaDisabled = null;
  };
  dialog.onclose = () => (cancel ? close(running) : dialog.showModal());
  document.body.append(dialog);
  dialog.showModal();
  const first = start ?? form.querySelector("input, select") ?? (choices[0]?.danger ? leave : heading);
  focus(first);
  first.select?.();
  return promise;
}
