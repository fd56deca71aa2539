// Versions, batches and the log, newest first.

import { cached, newest } from "./api.js";
import { batchRow, batchTitle } from "./batches.js";
import { byId, oneAtATime, show } from "./dom.js";
import { derivedNote } from "./erasing.js";
import { pagedList } from "./list.js";
import { drawLog } from "./log.js";
import { rebuild } from "./switching.js";
import { versionRow } from "./versions.js";

const versions = pagedList({ row: versionRow, step: 6, key: (row) => row.version, empty: "No versions yet." });
const batches = pagedList({ row: batchRow, step: 8, look: (batch) => [batch, batchTitle(batch)], empty: "No batches yet." });
for (const [id, list] of Object.entries({ versions, batches })) byId(id).append(list.node);

let recipes = [];
byId("rebuild").onclick = oneAtATime(byId("rebuild"), () => rebuild(recipes));

async function versionRows(limit) {
  const [page, derived] = await Promise.all([newest("console/versions")(limit), cached("console/derived")]);
  show("derived", derived, () => derivedNote(derived));
  const marked = (row) => ({ ...row, derived: derived.versions.includes(row.version), retirable: derived.retirable.includes(row.version) });
  return { ...page, items: page.items.map(marked) };
}

export async function drawHistory({ live, status }) {
  byId("rebuild").hidden = !live;
  ({ recipes } = status);
  await Promise.all([versions.show(versionRows), batches.show(newest("batches")), drawLog()]);
}
