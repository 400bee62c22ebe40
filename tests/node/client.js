// The TypeScript SDK's MCP client, which a test drives with lines of JSON.
//
// Its argument is JSON: {sdk, url, token}. With no token it signs in: it prints {visit}, and reads
// the address at which the browser ends. Then it prints {protocol, tools}, and answers each
// {name, arguments} with that tool's result. An error is printed as {failed}.

import { createInterface } from "node:readline";

const { sdk, url, token } = JSON.parse(process.argv[2]);
const { Client, StreamableHTTPClientTransport, UnauthorizedError } =
  sdk === "current"
    ? await import("@modelcontextprotocol/client")
    : {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
        ...(await import("@modelcontextprotocol/sdk/client/auth.js")),
      };

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const hear = async () => JSON.parse((await lines.next()).value ?? "null");
const say = (value) => console.log(JSON.stringify(value));

const kept = {};
const redirectUrl = "http://127.0.0.1/signed-in"; // the test stops before it
const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (visit) => say({ visit }),
};

async function connect() {
  const headers = { authorization: `Bearer ${token}` };
  const options = token ? { requestInit: { headers } } : { authProvider };
  const transport = new StreamableHTTPClientTransport(new URL(url), options);
  const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode: "auto" } });
  try {
    await client.connect(transport);
  } catch (error) {
    if (token || kept.tokens || !(error instanceof UnauthorizedError)) throw error;
    const answer = new URL(await hear()).searchParams;
    await transport.finishAuth(sdk === "current" ? answer : answer.get("code"));
    return connect();
  }
  const { tools } = await client.listTools();
  say({ protocol: transport.protocolVersion, tools: tools.map((tool) => tool.name) });
  return client;
}

const fail = (error) => say({ failed: String(error) });
const client = await connect().catch(fail);
for (let call; client && (call = await hear()); ) await client.callTool(call).then(say, fail);
process.exit();
