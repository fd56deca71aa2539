// The evidence on a version, as the service's evaluate and compare routes give it.

import { button, el, folded } from "./dom.js";
import { editImage, labelKept } from "./image_actions.js";
import { filesOf, listOf, namesOf, tableOf } from "./list.js";
import { givenPicture, keptThumbnail, localPicture, thumbnail } from "./pictures.js";
import { count, note, number, percent } from "./words.js";

const MAX_MIXUPS = 50; // the service gives no more
const SOURCES = { folder: "the folder's images", test: "test photos", upload: "held-out photos, some or all from uploads" };

const rate = (it) => (it ? [percent(it.value), " ", el("span.muted.small.whole", `of ${number(it.n)}`), el(".muted.small", `${percent(it.low).replace("%", "")}–${percent(it.high)}`)] : "–");

// `brief` leaves out the figures of each class, for a dialog. `files` are those of a folder that was scored.
export function evidenceView(found, { brief = false, files = [] } = {}) {
  const { scores, against, traffic } = found;
  const versions = against ? [scores, against.other] : [scores];
  const names = versions.map((each) => `Version ${each.version}`);
  const figure = found.source === "folder" ? localFigure(new Map(files)) : storedFigure;
  const measures = { accuracy: "Accuracy", coverage: "Accepted", accepted_precision: "Right among those" };
  return el(".evidence",
    found.notes.map((text) => note("warn.small", text)),
    versions.filter((each) => each.never_predicted.length)
      .map((each) => el(".note.warn.small", el("p", `Version ${each.version} never predicted:`), namesOf(each.never_predicted))),
    el("p.muted.small", `On ${SOURCES[found.source]}, with 95% intervals.`),
    tableOf(["Measure", ...names], Object.entries(measures).map(([key, name]) => [name, ...versions.map((each) => rate(each[key]))])),
    against && [
      el("h3", `${names[0]} lost ${count(against.lost, "image")} and gained ${number(against.gained)}`),
      against.lost + against.gained > 0 && el("p.muted.small", `${against.p_value < 0.05 ? "That is more than chance" : "That may be chance"} (McNemar's p ${against.p_value < 0.001 ? "< 0.001" : `= ${against.p_value.toFixed(3)}`}).`),
      tableOf(["Class", ...names], against.classes.map((each) => [
        [each.label, el(".muted.small", `lost ${each.lost}, gained ${each.gained}`)], rate(each.recall), rate(each.other_recall)]), "", 5),
      gallery("Lost", against.lost_images, against.lost, figure),
      !brief && gallery("Gained", against.gained_images, against.gained, figure),
    ],
    traffic && el("p.muted", `They disagree on ${percent(traffic.rate.value)} of ${count(traffic.rate.n, "kept image")}${traffic.kept > traffic.rate.n ? `, drawn from ${number(traffic.kept)}` : ""}. Kept images are harder than most.`),
    traffic && !brief && gallery("Disagreements", traffic.images, traffic.images.length, keptFigure),
    !brief && details(found, figure));
}

const details = ({ scores, mistakes, skipped }, figure) => [
  folded(`Version ${scores.version} by class`,
    tableOf(["Class", "Recall", "Precision"], scores.classes.map((each) => [each.label, rate(each.recall), rate(each.precision)]), "No images.")),
  folded(scores.confusions.length < MAX_MIXUPS ? "Confusions" : `The ${MAX_MIXUPS} commonest confusions`, [
    tableOf(["Class", "Taken for", "Images"], scores.confusions.map((each) => [each.label, each.taken_for, each.count]), "No mistakes."),
    gallery("Mistakes", mistakes, scores.accuracy ? Math.round(scores.accuracy.n * (1 - scores.accuracy.value)) : 0, figure)]),
  skipped.length > 0 && folded(`${count(skipped.length, "file")} skipped`, filesOf(skipped)),
];

const gallery = (title, examples, total, figure) => examples.length > 0 && [
  el("h3", examples.length < total ? `${title}: the first ${number(examples.length)} of ${number(total)}` : title),
  listOf(examples, {
    layout: "thumbs.captioned", step: 12, key: (_, at) => at,
    row: (each) => el("figure", figure(each), el("figcaption.small", caption(each))),
  }),
];

// The true label, and whichever answer differs from it.
const caption = ({ label, answer, other_answer: other }) => [
  el("strong", label ?? other),
  el(".muted", label === answer ? `right; was ${other}` : `→ ${answer}`),
];

const picture = (example, otherwise) => (example.thumbnail ? givenPicture(example, "large") : otherwise(example.id, example.name, "large"));

const storedFigure = (example) => button(picture(example, thumbnail), () => editImage(example.id), "picture", `Correct ${example.name}`);

const keptFigure = (example) => button(picture(example, keptThumbnail),
  () => labelKept(example, `One version said ${example.answer}, and the other ${example.other_answer}.`, ""), "picture", `Label ${example.name}`);

// These are not stored, so their names are all that helps to correct them.
const localFigure = (files) => (example) => [
  picture(example, () => (files.has(example.name) ? localPicture(files.get(example.name), "large") : null)),
  el(".muted.small", example.name),
];
