// Takes pairs of a URL and a file, posts each in a form, and prints the answers.
import { readFileSync } from "node:fs";

const words = process.argv.slice(2);
while (words.length > 0) {
  const [url, path] = words.splice(0, 2);
  const body = new FormData();
  body.append("files", new Blob([readFileSync(path)]));
  console.log(await (await fetch(url, { method: "POST", body })).text());
}
