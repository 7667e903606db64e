const csrfToken = document.querySelector("meta[name=csrf-token]").content;

/** `call` is a method and a path. Throws an Error whose message is a sentence for the user. */
export async function api(call, body) {
  const [method, path] = call.split(" ");
  const isFile = body instanceof Blob;
  const response = await fetch(path, {
    method,
    headers: { "X-CSRF-Token": csrfToken, "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
  }).catch(() => {
    throw new Error("The node does not answer.");
  });
  if (response.status === 401) location.reload();
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `The node answers HTTP ${response.status}.`);
  return answer;
}
