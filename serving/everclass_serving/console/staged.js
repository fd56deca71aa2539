// An upload's files, which are sent once and then read as often as its previews need.

import { call, KEY } from "./api.js";
import { formOf } from "./files.js";
import { queryOf } from "./reading.js";

const waiting = new Set();
addEventListener("pagehide", () => waiting.forEach((each) => each.discard()));

export function staged(files) {
  let id = null;
  let isKept = true; // another replica may get the next request, or the service may have dropped them

  // Without a `plan` it is a dry run. With one, the service stores just what that said.
  async function send(options, plan, onProgress) {
    const batches = (more, body) => call("POST", `batches?${queryOf({ ...options, ...more, dry_run: !plan, expect: plan?.expect })}`, { body, onProgress: body && onProgress, harmless: !plan });
    if (!isKept) return batches({}, formOf(files));
    id ??= await call("POST", "console/uploads", { body: formOf(files), onProgress, harmless: true });
    waiting.add(self);
    onProgress(1);
    try {
      const answer = await batches({ staged: id });
      if (plan) waiting.delete(self);
      return answer;
    } catch (failure) {
      if (failure.code !== "upload_gone") throw failure;
      isKept = false;
      return send(options, plan, onProgress);
    }
  }

  // With fetch, which can outlast the page. If it fails, the service drops them in time.
  function discard() {
    const key = sessionStorage.getItem(KEY);
    if (waiting.delete(self)) fetch(`v1/console/uploads/${id}`, { method: "DELETE", keepalive: true, headers: key ? { Authorization: `Bearer ${key}` } : {} }).catch(() => {});
  }

  const self = { files, send, discard };
  return self;
}
