// A version's row, and the words for its kind.

import { href } from "./address.js";
import { button, el, pill } from "./dom.js";
import { promote } from "./switching.js";
import { basis, count, message, percent, someOf, when } from "./words.js";

const STATES = { live: ["live", "good"], waiting: ["waits to be promoted", "warn"], rejected: ["rejected", "bad"], retired: ["retired", ""] };

// A copy is stored as quick whatever it was made from, which would read as a step down.
export const kindOf = ({ kind, copied }) => (copied ? (copied.of ? `copy of ${copied.of}` : "edited copy") : kind);

const score = (name, accuracy) => accuracy && el(".small", `${name} `, el("strong", percent(accuracy.value)), el("span.muted", ` of ${basis(accuracy)}`));

export function versionRow(row) {
  const { version, state, copied, newest, lacks } = row;
  const usable = state !== "live" && state !== "retired";
  return el("",
    el(".row.wrap",
      el(".grow.lead", el("strong", `Version ${version}`), el("span.muted", ` ${kindOf(row)} `), STATES[state] && pill(...STATES[state])),
      usable && el("a.button.small", { href: href("trust", null, { version }) }, "Compare"),
      usable && button("Promote", () => promote(version), "small")),
    el("", count(row.classes, "class"), newest.count < row.classes ? ", the newest: " : ": ", someOf(newest.first, newest.count)),
    usable && lacks.count > 0 && el(".small.key.warn", `Lacks ${someOf(lacks.first, lacks.count)}`),
    score("Old", row.accuracy.old), score("New", row.accuracy.new), score("In production", row.feedback.all),
    el(".muted.small", when(row.created_at), copied && !copied.of && ` · ${copied.action}: ${copied.detail}`),
    row.rejected && el(".note.bad.small", "The gate refused it. ", message(row.rejected)));
}
