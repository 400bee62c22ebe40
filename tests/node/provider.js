// A team's identity provider on loopback, set up as docs/oauth.md says. Any password will do.
// Its argument is JSON: {port, keys, resource, seconds}. It prints a line for each request.

import Provider, { errors } from "oidc-provider";

const { port, keys, resource, seconds } = JSON.parse(process.argv[2]);
const claimsOf = (login) => ({ email: login, email_verified: !login.startsWith("unverified") });

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys },
  cookies: { keys: ["only for tests"] },
  claims: { openid: ["sub"], email: ["email", "email_verified"] },
  findAccount: (_, login) => ({
    accountId: login,
    claims: () => ({ sub: login, ...claimsOf(login) }),
  }),
  extraTokenClaims: (_, token) => claimsOf(token.accountId),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  pkce: { required: () => true },
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_, asked) {
        if (asked !== resource) throw new errors.InvalidTarget();
        return { scope: "email", accessTokenFormat: "jwt", accessTokenTTL: seconds };
      },
    },
  },
});

provider.use(async (context, next) => {
  await next();
  // Its sign-in page would have a browser load a font from another host.
  if (typeof context.body === "string") context.body = context.body.replace(/@import .*/, "");
  const grant = context.oidc?.params?.grant_type ?? "";
  console.log(`asked ${context.status} ${context.path} ${grant}`.trim());
});
provider.listen(port, "127.0.0.1", () => console.log("ready"));
