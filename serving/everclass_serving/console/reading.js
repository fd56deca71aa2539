// Asking how files should be read. Fields carry the options' names, since the service's messages use them.

import { ask } from "./acting.js";
import { el, field } from "./dom.js";
import { note } from "./words.js";

const FIELDS = {
  label: "One label for every image",
  labels_from: "folder, top-folder, path, name, or a label file",
  label_column: "The column of labels",
  encoding: "An encoding, such as gbk",
  literal_labels: "true, to take NA, -1 or a|b for classes",
};

const SETTLED_BY = {
  ambiguous_table: "label_column",
  ambiguous_label: "labels_from",
  ambiguous_split: "labels_from",
  unread_labels: "labels_from",
  bad_encoding: "encoding",
};

export const queryOf = (options) => new URLSearchParams(Object.entries(options).filter(([, value]) => value));

// Resolves to `send(options)`. If that is refused for want of an option, the user is asked for it.
export async function settled(send, options, offered) {
  try {
    return await send(options);
  } catch (failure) {
    if (!Object.hasOwn(SETTLED_BY, failure.code)) throw failure;
    return (await readAgain(send, options, offered, failure)) ?? Promise.reject(failure);
  }
}

// `options` takes the new values only once `send` has succeeded with them. Resolves to null if dismissed.
export function readAgain(send, options, offered = Object.keys(FIELDS), failure = null) {
  const inputs = Object.fromEntries(offered.map((name) => [name, el("input", { value: options[name] ?? "", autocapitalize: "off" })]));
  const asTest = "split" in options && el("input", { type: "checkbox", checked: options.split === "test" });
  async function run() {
    const changed = Object.fromEntries(offered.map((name) => [name, inputs[name].value.trim()]));
    if (asTest) changed.split = asTest.checked ? "test" : "train";
    const answer = await send({ ...options, ...changed });
    Object.assign(options, changed);
    return answer;
  }
  return ask({
    title: "How should this be read?",
    body: [
      failure && note("warn", failure.message),
      offered.map((name) => field([el("code", name), ` ${FIELDS[name]}`], inputs[name])),
      asTest && el("label.check", asTest, "Only for testing: never learned"),
    ],
    start: inputs[SETTLED_BY[failure?.code]],
    choices: [{ text: "Read again", run }],
  });
}
