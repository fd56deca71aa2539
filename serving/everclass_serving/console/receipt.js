// What an upload would bring, or has brought.

import { classCalled, nearlyCalled } from "./catalog.js";
import { el, folded, pill } from "./dom.js";
import { filesOf, listOf } from "./list.js";
import { count, note, number, quoted } from "./words.js";

export const summary = (batch, outcome) => [
  `${count(batch.accepted, batch.split === "test" ? "test image" : "image")} of ${count(Object.keys(batch.classes).length, "class")} ${outcome}`,
  batch.duplicates > 0 && `${number(batch.duplicates)} already here`,
  batch.skipped.length > 0 && `${number(batch.skipped.length)} skipped`,
].filter(Boolean).join(", ");

export function classTable({ found, dry_run: isPreview }) {
  const near = nearlyCalled(found.map((each) => each.label));
  const remark = (label, like) => isPreview && !classCalled(label)?.images && [" ", like ? pill(`new, beside ${like.label}`, "warn") : pill("new")];
  return listOf(found.map((each, at) => ({ ...each, like: near[at] })), {
    columns: ["Class", "Train", "Test"],
    row: ({ label, like, train, test }) => [[el("span", label), remark(label, like)], number(train), number(test)],
  });
}

export const remarks = ({ warnings, skipped, duplicates, duplicate_files: named }) => [
  warnings.map((each) => note("warn.small", each.message)),
  skipped.length > 0 && folded(`${count(skipped.length, "file")} skipped`, filesOf(skipped), true),
  duplicates > 0 && folded(`${count(duplicates, "file")} already here`, [
    filesOf(named),
    named.length < duplicates && el("p.small.muted", `The service names the first ${number(named.length)}.`),
  ], true),
];

// A refusal, with every file that it rests on.
export const refusalView = ({ message, skipped }) => (skipped?.length
  ? [note("bad", "The upload has no usable image."), folded(`${count(skipped.length, "file")} skipped`, filesOf(skipped), true)]
  : note("bad", message));

export function preview(batch, { label }, files) {
  const folders = new Set(files.filter(([path]) => !/\/\./.test(path)).map(([path]) => path.split("/").slice(0, -1).join("/")));
  return [
    el("p", `${summary(batch, "to add")}.`),
    batch.split === "test" && !batch.job_warnings.length && note("busy", "Test only: they score the model, and are never learned."),
    batch.job_warnings.map((each) => note("warn", each.message)),
    label && (folders.size > 1
      ? note("warn", `The images lie in ${count(folders.size, "folder")}, but all get the one label ${quoted(label)}. If the folders are the classes, clear it under Options.`)
      : note("busy", `All get the label ${quoted(label)}.`)),
    listOf(batch.sources, { layout: "files", step: 3, row: (source) => el(".small.muted", describe(source)) }),
    classTable(batch),
    remarks(batch),
  ];
}

const describe = (source) => [
  `${source.images ? "Labels" : "Split"} from ${source.file ?? source.format}`,
  source.column && `column ${source.column}`,
  source.split_column && `split by ${source.split_column}`,
  source.class_names && `names from ${source.class_names}`,
  source.ignored_columns.length > 0 && `ignored: ${source.ignored_columns.join(", ")}`,
].filter(Boolean).join("; ");
