// Runs MCP's conformance suite against a server that needs a token. Its arguments are the server's
// URL, the port of its public URL, the token, and then those of `conformance server`.

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { register } from "node:module";

const [url, port, token, ...more] = process.argv.slice(2);

// The suite can send no token, so this proxy adds that header, and changes nothing else.
const proxy = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${token}` };
  const onward = http.request(url, { method: request.method, headers }, (answer) => {
    answer.pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
    response.flushHeaders();
  });
  request.pipe(onward).on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
});
await once(proxy.listen(Number(port), "127.0.0.1").unref(), "listening");

// The suite imports Node 22's `globSync`, which its tests of servers never call.
if (!fs.globSync) {
  const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
  const widened = asModule('export * from "node:fs"; export const globSync = undefined;');
  register(
    asModule(`export const resolve = (name, context, next) => next(
      name === "fs" && context.parentURL.includes("/conformance/dist/") ? "${widened}" : name)`),
  );
}

process.argv.splice(2, Infinity, "server", "--url", `http://127.0.0.1:${port}/mcp`, ...more);
await import("@modelcontextprotocol/conformance/dist/index.js");
