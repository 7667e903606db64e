const csrfToken = document.querySelector("meta[name=csrf-token]").content;
const failure = (message, status) => Object.assign(new Error(message), { status });

/** `call` is a method and a path. Throws an Error whose message is a sentence for the user, with the HTTP `status` or 0. */
export async function api(call, body, options = {}) {
  const [method, path] = call.split(" ");
  const isFile = body instanceof Blob;
  const response = await fetch(path, {
    method,
    headers: { "X-CSRF-Token": csrfToken, "Content-Type": isFile ? "application/octet-stream" : "application/json" },
    body: isFile ? body : JSON.stringify(body),
    ...options,
  }).catch(() => {
    throw failure("The node does not answer.", 0);
  });
  if (response.status === 401) location.reload();
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw failure(answer.detail ?? `The node answers HTTP ${response.status}.`, response.status);
  return answer;
}
