// How numbers, lists of names and the service's messages are put.

import { el } from "./dom.js";

export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : /(s|ch)$/.test(noun) ? "es" : "s"}`;

// Rounding must not make 99.96% look perfect.
export const percent = (fraction) => `${(fraction < 1 ? Math.min(100 * fraction, 99.9) : 100).toFixed(1)}%`;

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const quoted = (label) => `“${label}”`;

export function someOf(labels, total = labels.length) {
  const shown = labels.slice(0, 3);
  return new Intl.ListFormat("en-GB").format(total > shown.length ? [...shown, `${number(total - shown.length)} more`] : shown);
}

export function basis({ n, source, n_upload: uploads }) {
  if (source !== "upload") return count(n, `${source} photo`);
  if (uploads === n || n === 1) return `${count(n, "upload photo")}, optimistic`;
  if (uploads) return `${number(n - uploads)} test and ${count(uploads, "upload photo")}, optimistic`;
  return `${count(n, "photo")}, some or all from uploads: optimistic`; // scored before the two were counted apart
}

export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const metadataText = (metadata) => Object.entries(metadata).map(([key, value]) => `${key}: ${valueText(value)}`).join(" · ");

// The service advises programs and terminals. Where the console has its own way, that is named instead.
const OWN_WAYS = [
  [/until `everclass held relabel.*/, "until you decide, on the Review page."],
  [/merge the two \(`everclass classes merge`.*/, "use Merge to make them one class."],
  [/`everclass classes`/, "the Classes page"],
  [/: `everclass images list` gives ids/, " any more"],
  [/`everclass (classifiers|keys)`/, "the Service page"],
  [/`everclass models`/, "the History page"],
  [/ See `everclass review`\./, ""],
  [/`everclass suspects`, or the console's/, "the"],
  [/`everclass compare`/, "The Trust page"],
  [/(run|with) `everclass rebuild`/, (_, verb) => `${verb === "run" ? "use" : verb} Rebuild, on the History page`],
  [/ with `everclass images delete \w+ --erase --retire`/, " on the History page"],
  [/give `split=test`/, "tick “Test only”"],
  [/with --split test/, "as “Test only”"],
  [/Send a zip or tar with a folder for each class, or images with \?label=\./, "Choose a folder for each class, or photos and a label."],
];

export function message(text) {
  const own = OWN_WAYS.reduce((so, [pattern, words]) => so.replace(pattern, words), text);
  return own.split(/`([a-z][^`]*)`/).map((part, at) => (at % 2 ? el("code", part) : part));
}

export const note = (tone, text) => el(`.note.${tone}`, { role: tone === "bad" ? "alert" : null }, message(text));
