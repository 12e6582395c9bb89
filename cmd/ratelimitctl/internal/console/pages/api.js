// Calls to the API. The token is kept for this origin alone, and no other site can have it sent.

const TOKEN_KEY = "rate-limiting-go token";

async function send(method, path, { query = {}, headers = {}, body, signal } = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const response = await fetch(`v1/${path}?${parameters}`, {
    method,
    signal,
    body: JSON.stringify(body),
    headers: {
      ...headers,
      "Authorization": `Bearer ${localStorage.getItem(TOKEN_KEY)}`,
      "Content-Type": "application/json",
      "From": "console",
    },
  }).catch(() => {
    throw new Error("ratelimitctl serve does not answer.");
  });
  if (response.status === 401) {
    dispatchEvent(new Event("unauthorized"));
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.errors?.[0]?.message ?? problem.detail ?? `The API answered ${response.status}.`);
  }
  return response;
}

async function call(method, path, options) {
  const response = await send(method, path, options);
  return response.json();
}

// Returns an answer, or else the problem in its place.
function read(path, query, signal) {
  return call("GET", path, { query, signal }).catch((error) => ({ problem: error.message }));
}

// Reads pages of a list until it has enough rows, and calls show after each. Any page may be empty.
async function readPages({ path, query, member, enough, signal, show }) {
  const list = { rows: [], missing: [], searching: true, pages: 0, time: Date.now() };
  do {
    const page = await read(path, { ...query, cursor: list.next }, signal);
    if (page.problem) {
      return page;
    }
    list.rows.push(...page[member]);
    list.missing = [...new Set([...list.missing, ...page.missing ?? []])];
    list.next = page.next;
    list.pages++;
    show(list);
  } while (list.next && list.rows.length < enough);
  return { ...list, searching: false };
}

const REFRESH_MS = 2000;

// Returns a function that reads a list again. One that has taken many pages is read seldom enough to keep
// Redis searching for at most 2% of the time.
function paced(readList) {
  let due = 0;
  return async () => {
    const started = performance.now();
    if (started < due) {
      return;
    }
    due = Infinity;
    const { pages } = await readList();
    due = pages > 2 ? started + 50 * (performance.now() - started) : 0;
  };
}

// Says how old such a list is, unless it is fresh.
function asOf({ time }) {
  return Date.now() - time > 10000 && h("p", { class: "foot" }, `As of ${clock(time)}, since the search is long.`);
}
