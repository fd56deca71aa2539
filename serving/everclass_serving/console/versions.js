// A version's row, and the words for its kind.

import { act } from "./acting.js";
import { href } from "./address.js";
import { action, el, entry, pill } from "./dom.js";
import { retire } from "./erasing.js";
import { promote } from "./switching.js";
import { basis, count, message, percent, someOf, when } from "./words.js";

const STATES = { live: ["live", "good"], waiting: ["waits to be promoted", "warn"], rejected: ["rejected", "bad"], retired: ["retired", ""] };

// A copy is stored as quick whatever it was made from, which would read as a step down.
export const kindOf = ({ kind, origin }) => (origin?.is_copy ? (origin.copy_of ? `copy of ${origin.copy_of}` : "edited copy") : kind);

export const describeVersion = (row) => [row.version, kindOf(row), count(row.classes, "class"), row.state !== "kept" && row.state].filter(Boolean).join(" · ");

const score = (name, accuracy) => accuracy && el(".small", `${name} `, el("strong", percent(accuracy.value)), el("span.muted", ` of ${basis(accuracy)}`));

export function versionRow(row) {
  const { version, state, origin, newest, lacks, made_for: batches } = row;
  const usable = state !== "live" && state !== "retired";
  const cause = origin?.cause ?? (batches.length > 0 && `for ${batches.length > 1 ? "batches" : "batch"} ${someOf(batches.map(String))}`);
  return entry([
    el("", el("strong", `Version ${version}`), el("span.muted", ` ${kindOf(row)} `), STATES[state] && pill(...STATES[state])),
    el("", count(row.classes, "class"), newest.count < row.classes ? ", the newest: " : ": ", someOf(newest.first, newest.count)),
    usable && lacks.count > 0 && el(".small.key.warn", `Lacks ${someOf(lacks.first, lacks.count)}`),
    row.derived && el(".small.key.warn", "May derive from an erased image"),
    score("Old", row.accuracy.old), score("New", row.accuracy.new), score("In production", row.feedback.all),
    el(".muted.small", when(row.created_at), cause && ` · ${cause}`),
    row.rejected && el(".note.bad.small", state === "live" ? "It was promoted by hand after the gate refused it. " : "The gate refused it. ", message(row.rejected)),
  ], usable && [
    el("a.button.small", { href: href("trust", null, { version }) }, "Compare"),
    action("Promote", () => promote(version), "small"),
    row.retirable && action("Retire", () => act(() => retire([version])), "small.bad"),
  ]);
}
