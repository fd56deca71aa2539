// Classifying a folder into a CSV.

import { call, save } from "./api.js";
import { bar, button, el, fill, folded } from "./dom.js";
import { filesOf } from "./list.js";
import { count, number } from "./words.js";

const COLUMNS = ["file", "label", "confidence", "accepted", "unknown", "familiarity", "version", "id", "metadata", "error"];

// Whatever ends it early, the rows so far are saved, and it says how far it came.
export async function classifyAll(chosen, host) {
  const files = chosen.filter(([, file]) => !file.name.startsWith("."));
  const [rows, progress] = [[], el(".grow")];
  const slot = el("", el(".row.pager", progress, button("Stop", () => (stopped = true), "small")));
  const saved = () => `predictions.csv has ${number(rows.length)} of ${count(files.length, "file")}.`;
  let stopped = false;
  fill(host, slot);
  try {
    for (const [path, file] of files) {
      if (stopped || !slot.isConnected) break;
      fill(progress, el(".small.muted", `${number(rows.length)} of ${count(files.length, "file")}`), bar(rows.length / files.length));
      rows.push({ ...(await classifyOne(file)), file: path });
    }
    return saved();
  } catch (failure) {
    throw new Error(rows.length ? `${failure.message} ${saved()}` : failure.message);
  } finally {
    const failed = rows.filter((row) => row.error).map((row) => ({ name: row.file, reason: row.error }));
    fill(slot, rows.length > 0 && el("p.small", saved()), failed.length > 0 && folded(`${count(failed.length, "file")} could not be classified`, filesOf(failed), true));
    const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((column) => row[column] ?? ""))].map((cells) => `${cells.map(csvCell).join(",")}\r\n`);
    if (rows.length) save(new Blob(["\ufeff", ...lines], { type: "text/csv" }), "predictions.csv");
  }
}

async function classifyOne(file) {
  try {
    const { model_version: version, predictions: [it] } = await call("POST", "classify?top_k=1", { body: file, harmless: true });
    return { ...it, version, metadata: Object.keys(it.metadata).length ? JSON.stringify(it.metadata) : "" };
  } catch (failure) {
    if ([413, 422].includes(failure.status) || failure.code === "unreadable_file") return { error: failure.message };
    throw failure;
  }
}

// The apostrophe keeps a spreadsheet from taking a name for a formula.
const csvCell = (cell) => (typeof cell === "string" ? `"${cell.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : cell);
