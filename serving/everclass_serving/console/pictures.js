// Thumbnails. They are fetched by script, since an <img> cannot send the key.

import { ask } from "./acting.js";
import { call, pages } from "./api.js";
import { onErased } from "./changes.js";
import { button, el, fill } from "./dom.js";
import { listOf } from "./list.js";

const [AT_A_TIME, REMEMBERED, RETRY_MS] = [4, 600, 5000];

// A browser opens six connections, and polls and actions must not queue behind a page of pictures.
const lanes = Array.from({ length: AT_A_TIME }, () => Promise.resolve());
const fetched = new Map();

function fetchPicture(route) {
  if (!fetched.has(route)) {
    const blob = lanes.shift().then(() => call("GET", route, { blob: true, timeout: 30_000 }));
    lanes.push(blob.catch(() => fetched.delete(route)));
    fetched.set(route, blob);
    if (fetched.size > REMEMBERED) fetched.delete(fetched.keys().next().value);
  }
  return fetched.get(route);
}

onErased((ids) => {
  fetched.clear();
  for (const node of document.querySelectorAll(ids.map((id) => `.thumb[data-image="${id}"]`).join())) Object.assign(fill(node, "erased"), { ariaLabel: "Erased" });
});

export async function decoded(blob) {
  const image = el("img", { alt: "", src: URL.createObjectURL(blob) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

// It holds its place while `load` runs, and says why if no picture comes.
function frame(load, name, size, id = null) {
  const node = el(`span.thumb.${size}`, { role: "img", ariaLabel: name });
  if (id) node.dataset.image = id;
  const attempt = () => load().then(
    (image) => Object.assign(fill(node, image), { title: "" }),
    (failure) => {
      fill(node, failure.status === 404 ? "gone" : "no picture").title = failure.message;
      if (failure.code === "no_answer" || failure.status >= 429) setTimeout(() => node.isConnected && attempt(), RETRY_MS);
    });
  attempt();
  return node;
}

const under = (route) => (id, name, size = "") => frame(() => fetchPicture(`${route}/${id}/thumbnail`).then(decoded), name, size, id);

export const [thumbnail, keptThumbnail] = ["images", "review"].map(under);

// The file itself or, where the browser cannot show that, its thumbnail.
function enlarge(route, id, name) {
  const load = () => call("GET", `${route}/${id}/file`, { blob: true }).then(decoded).catch(() => fetchPicture(`${route}/${id}/thumbnail`).then(decoded));
  return ask({ title: name, body: frame(load, name, "whole-photo", id), wide: true });
}

export const enlargeable = (route, id, name, size) => button(under(route)(id, name, size), () => enlarge(route, id, name), "picture.enlarges", `Enlarge ${name}`);

export function tickable(id, at, checked, size) {
  const [name, box] = [`Image ${at + 1}`, el("input", { type: "checkbox", checked, value: id, tabIndex: at ? -1 : 0 })];
  const open = () => (box.focus({ preventScroll: true }), enlarge("review", id, name));
  box.onkeydown = ({ key }) => void (key === "+" && open());
  return el(".tick", el("label", box, keptThumbnail(id, name, size)), Object.assign(button("+", open, "zoom", `Enlarge image ${at + 1}`), { tabIndex: -1 }));
}

// Makes a grid of tickable pictures one stop for Tab, however many it has.
export function withArrowKeys(grid) {
  const boxes = () => [...grid.querySelectorAll("input")];
  grid.addEventListener("focusin", ({ target }) => boxes().forEach((box) => (box.tabIndex = box === target ? 0 : -1)));
  grid.onkeydown = (event) => {
    const all = boxes();
    const across = all.filter((box) => box.closest(".tick").offsetTop === all[0].closest(".tick").offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step) return;
    event.preventDefault();
    all[all.indexOf(event.target) + step]?.focus();
  };
  return grid;
}

export const givenPicture = ({ id, name, thumbnail: src }, size = "") => frame(async () => el("img", { alt: "", src }), name, size, id);

function cropped(image, [left, top, right, bottom]) {
  const scale = 256 / Math.max(right - left, bottom - top);
  const canvas = el("canvas", { width: Math.ceil(scale * (right - left)), height: Math.ceil(scale * (bottom - top)) });
  canvas.getContext("2d").drawImage(image, -scale * left, -scale * top, scale * image.naturalWidth, scale * image.naturalHeight);
  return canvas;
}

// The service reads formats that a browser does not, such as HEIC and TIFF.
export const localPicture = (file, size = "", box = null) => frame(
  () => decoded(file).then((image) => (box ? cropped(image, box) : image), () => call("POST", "console/thumbnail", { body: file, blob: true, harmless: true }).then(decoded)),
  file.name, size);

// A few of a class's images, as an illustration, and so none whose label is suspect.
// `draw` makes each from its id and a name.
export function samples(classId, label, { many = 4, except = null, draw = thumbnail } = {}) {
  const some = async () => {
    const { items } = await pages(`classes/${classId}/images?suspects=false`)(many + 1);
    return { items: items.filter((each) => each.id !== except).slice(0, many) };
  };
  return listOf(some, { layout: "thumbs", empty: "No image in use.", row: (image) => draw(image.id, `${label}: ${image.name}`) });
}

// Each side is [caption, pictures].
export const sideBySide = (...sides) => el(".sides", sides.map(([caption, pictures]) => el("figure", el("figcaption.small", caption), pictures)));
