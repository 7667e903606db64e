// Starts oidc-provider, a certified OpenID provider, with the settings.json and people.json of this folder.
// The library leaves the login form to its user. This one asks for a name alone.

import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { createRequire } from "node:module";

const library = createRequire(`${process.env.PULMONODE_OIDC_PROVIDER}/`).resolve("oidc-provider");
const { default: Provider } = await import(library);
const read = (name) => JSON.parse(readFileSync(name));
const { issuer, client, tls, claimsInIdToken } = read("settings.json");

const provider = new Provider(issuer, {
  clients: [client],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["of the tests"] },
  pkce: { required: () => true },
  conformIdTokenClaims: !claimsInIdToken,
  claims: { profile: ["preferred_username", "name", "family_name", "given_name", "groups"] },
  features: { devInteractions: { enabled: false } },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...read("people.json")[sub] }) }),
  renderError: (context, out) => (context.body = out),
  async loadExistingGrant({ oidc }) {
    const earlier = oidc.session.grantIdFor(oidc.client.clientId);
    if (earlier) return provider.Grant.find(earlier);
    const grant = new provider.Grant({ clientId: oidc.client.clientId, accountId: oidc.session.accountId });
    grant.addOIDCScope("openid profile");
    await grant.save();
    return grant;
  },
});

const serve = provider.callback();
createServer({ cert: readFileSync(tls.certificate), key: readFileSync(tls.key) }, (request, response) => {
  const url = new URL(request.url, issuer);
  if (!url.pathname.startsWith("/interaction/")) return serve(request, response);
  const accountId = url.searchParams.get("account");
  if (accountId === null) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form><label>Hospital account <input name="account"></label></form>');
  }
  return provider.interactionFinished(request, response, accountId ? { login: { accountId } } : { error: "access_denied" });
}).listen(new URL(issuer).port, "127.0.0.1");
