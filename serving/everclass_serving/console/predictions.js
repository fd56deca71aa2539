// Classifying a folder into a CSV.

import { act } from "./acting.js";
import { call, save } from "./api.js";
import { bar, button, el, fill, folded } from "./dom.js";
import { formOf } from "./files.js";
import { filesOf } from "./list.js";
import { count, number } from "./words.js";

const COLUMNS = ["file", "label", "confidence", "accepted", "unknown", "familiarity", "version", "id", "metadata", "error"];

// Whatever ends it early, the rows so far are saved, it says how far it came, and it can go on.
export async function classifyAll(chosen, host, rows = []) {
  const files = chosen.filter(([, file]) => !file.name.startsWith("."));
  const progress = el(".grow");
  const slot = el("", el(".row.pager", progress, button("Stop", () => (stopped = true), "small")));
  const saved = () => `predictions.csv has ${number(rows.length)} of ${count(files.length, "file")}.`;
  let stopped = false;
  fill(host, slot);
  try {
    for (const [path, file] of files.slice(rows.length)) {
      if (stopped || !slot.isConnected) break;
      fill(progress, el(".small.muted", `${number(rows.length)} of ${count(files.length, "file")}`), bar(rows.length / files.length));
      rows.push({ ...(await classifyOne(path, file)), file: path });
    }
    return saved();
  } catch (failure) {
    throw new Error(rows.length ? `${failure.message} ${saved()}` : failure.message);
  } finally {
    const failed = rows.filter((row) => row.error).map((row) => ({ name: row.file, reason: row.error }));
    fill(slot, rows.length > 0 && el("p.small", saved()),
      rows.length < files.length && el(".pager", button("Go on", () => act(() => classifyAll(files, host, rows)), "small")),
      failed.length > 0 && folded(`${count(failed.length, "file")} could not be classified`, filesOf(failed), true));
    const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((column) => row[column] ?? ""))].map((cells) => `${cells.map(csvCell).join(",")}\r\n`);
    if (rows.length) save(new Blob(["\ufeff", ...lines], { type: "text/csv" }), "predictions.csv");
  }
}

async function classifyOne(path, file) {
  try {
    const { model_version: version, predictions: [it] } = await call("POST", "classify?top_k=1", { body: formOf([[path, file]]), harmless: true });
    return { ...it, version, metadata: Object.keys(it.metadata).length ? JSON.stringify(it.metadata) : "" };
  } catch (failure) {
    if ([413, 422].includes(failure.status) || failure.code === "unreadable_file") return { error: failure.message };
    throw failure;
  }
}

// The apostrophe keeps a spreadsheet from taking a name for a formula.
const csvCell = (cell) => (typeof cell === "string" ? `"${cell.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : cell);
