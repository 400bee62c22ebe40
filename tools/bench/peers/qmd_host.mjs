// Indexes a folder with qmd's library, and searches it by keyword, which loads no model.
// It takes one line of JSON, and answers with the fields of `engines.Trial`.
import { mkdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";

const { createStore } = await import(`${process.argv[2]}/dist/index.js`);
const order = JSON.parse(readFileSync(0, "utf8"));
const now = () => performance.now() / 1000;

// The command looks for the index and its settings in these places.
const [cache, config] = [".cache", ".config"].map((name) => `${homedir()}/${name}/qmd`);
for (const folder of [cache, config]) mkdirSync(folder, { recursive: true });

let start = now();
const store = await createStore({
  dbPath: `${cache}/index.sqlite`,
  configPath: `${config}/index.yml`,
});
await store.addCollection("notes", { path: order.tree, pattern: "**/*.md" });
await store.update();
const trial = { building: now() - start, times: [], found: [] };
for (const query of order.queries) {
  start = now();
  const hits = await store.searchLex(query, { limit: order.limit });
  trial.times.push(now() - start);
  trial.found.push(hits.map((hit) => hit.displayPath.replace("notes/", "")));
}
await store.close();
console.log(JSON.stringify(trial));
