// Signing in, choosing the page, and refreshing it.

const $ = (selector) => document.querySelector(selector);

let leave = () => {}; // ends the page that is shown

function pageFor(context, hash) {
  const [path, search] = hash.split("?");
  if (path.startsWith("#/clients/")) {
    return clientPage(context, decodeURIComponent(path.slice("#/clients/".length)));
  }
  return path === "#/usage" ? usagePage(context, Object.fromEntries(new URLSearchParams(search))) : nowPage(context);
}

async function showPage() {
  const leaving = new AbortController();
  const signal = leaving.signal;
  leave = () => leaving.abort();

  let fleet;
  const redraw = () => signal.aborted || patch($("main"), h("main", {}, page.draw(fleet)));
  const page = pageFor({ redraw, signal }, location.hash);
  document.title = `${page.title} · Rate limits`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.page === page.name ? "page" : null;
  }
  redraw();

  while (!signal.aborted) {
    if (!document.hidden || !fleet) {
      [fleet] = await Promise.all([read("nodes", {}, signal), page.refresh()]);
      redraw();
      $("#updated").textContent = `Updated ${clock(Date.now())}`;
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}

function navigate() {
  leave();
  if (location.hash.startsWith("#token=")) { // the link that serve prints
    localStorage.setItem(TOKEN_KEY, location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
  const signedIn = localStorage.getItem(TOKEN_KEY) !== null;
  $("nav").hidden = !signedIn;
  $("#sign-in").hidden = signedIn;
  $("dialog").close();
  if (signedIn) {
    showPage();
  } else {
    $("main").replaceChildren();
    $("#sign-in input").focus();
  }
}

function signOut(reason) {
  localStorage.removeItem(TOKEN_KEY);
  $("#sign-in-problem").textContent = reason;
  navigate();
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  localStorage.setItem(TOKEN_KEY, event.target.token.value.trim());
  event.target.reset();
  navigate();
};

$("#find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = clientPath(event.target.client.value.trim());
  event.target.reset();
  $("main").focus();
};

$("#sign-out").onclick = () => signOut("");
addEventListener("unauthorized", () => signOut("The API does not take that token."));
addEventListener("hashchange", navigate);
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    $("#find input").focus();
  }
});
navigate();
