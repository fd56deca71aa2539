// Versions, batches and the log, newest first.

import { newest } from "./api.js";
import { batchRow, batchTitle } from "./batches.js";
import { byId, el, oneAtATime } from "./dom.js";
import { pagedList } from "./list.js";
import { rebuild } from "./switching.js";
import { versionRow } from "./versions.js";
import { when } from "./words.js";

const logRow = (entry) => el("", el("strong", entry.action), ` ${entry.detail}`, el(".muted.small", `${when(entry.at)} · ${entry.actor}`));

const LISTS = [
  ["versions", "console/versions", { row: versionRow, step: 6, key: (row) => row.version, empty: "No versions yet." }],
  ["batches", "batches", { row: batchRow, step: 8, look: (batch) => [batch, batchTitle(batch)], empty: "No batches yet." }],
  ["log", "log", { row: logRow, empty: "Nothing has happened yet." }],
].map(([id, route, options]) => {
  const list = pagedList(options);
  byId(id).append(list.node);
  return () => list.show(newest(route));
});

let recipes = [];
byId("rebuild").onclick = oneAtATime(byId("rebuild"), () => rebuild(recipes));

export async function drawHistory({ live, status }) {
  byId("rebuild").hidden = !live;
  ({ recipes } = status);
  await Promise.all(LISTS.map((draw) => draw()));
}
