// Files that are chosen or dropped, as [path, file] pairs.

import { byId } from "./dom.js";

export function onFiles(id, take) {
  byId(id).onchange = ({ target }) => {
    const files = [...target.files].map((file) => [file.webkitRelativePath || file.name, file]);
    target.value = "";
    if (files.length) take(files);
  };
}

// `take` gets an {entry, file} for each thing dropped. They can be had only during the event.
export function onDrop(id, take) {
  const zone = byId(id);
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = ({ dataTransfer }) => {
    zone.classList.remove("over");
    take([...dataTransfer.items].filter((item) => item.kind === "file").map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() })));
  };
}

export async function filesIn(dropped) {
  return (await Promise.all(dropped.map(({ entry, file }) => (entry ? filesUnder(entry) : [[file.name, file]])))).flat();
}

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader();
  const found = [];
  // A reader gives at most a hundred entries at a time.
  for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length; ) {
    found.push(...(await Promise.all(some.map(filesUnder))));
  }
  return found.flat();
}

export function formOf(files) {
  const body = new FormData();
  for (const [path, file] of files) body.append("files", file, path);
  return body;
}

export function startFiles() {
  for (const opener of document.querySelectorAll("[data-opens]")) opener.onclick = () => byId(opener.dataset.opens).click();
  // A drop that misses would otherwise replace the page with the photo.
  window.ondragover = window.ondrop = (event) => event.preventDefault();
}
