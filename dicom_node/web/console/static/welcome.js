// The page that sets a password by a one-time link. The link's secret is its fragment.

import { api } from "./api.js";

const form = document.getElementById("welcome");
const fields = form.elements;
fields.secret.value = location.hash.slice(1);
addEventListener("hashchange", () => location.reload());

try {
  const { name } = await api("POST /api/invitation", { secret: fields.secret.value });
  if (name) Object.assign(fields.name, { value: name, readOnly: true });
  form.querySelector("#first").hidden = Boolean(name);
  form.hidden = false;
  (name ? fields.password : fields.name).focus();
} catch (error) {
  const refusal = document.getElementById("refusal");
  refusal.querySelector("[role=alert]").textContent = error.message;
  refusal.hidden = false;
}
