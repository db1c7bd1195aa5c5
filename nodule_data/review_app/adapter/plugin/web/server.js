// The requests that `routes.py` answers. A refusal becomes an Error with the server's words.

export async function ask(name, body = {}) {
  let response;
  try {
    response = await fetch(`/review/${name}`, { method: "POST", body: JSON.stringify(body) });
  } catch {
    throw new Error("The App has stopped, so nothing was saved. Run `nodule-data review` again.");
  }
  const answer = await response.json().catch(() => ({ error: "The App's server failed. Load this page again." }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export const mediaAddress = (file) => `/media?filepath=${encodeURIComponent(file)}`;
