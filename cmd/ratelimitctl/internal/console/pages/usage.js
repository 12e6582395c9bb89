// The page Usage: what each client has used in a period.

const MOST_ROWS = 200;

function periodChoices() {
  const today = new Date();
  const months = Array.from({ length: 13 }, (_, i) => {
    const month = new Date(Date.UTC(today.getUTCFullYear(), today.getUTCMonth() - 1 - i));
    const label = month.toLocaleDateString("en-GB", { month: "long", year: "numeric", timeZone: "UTC" });
    return [month.toISOString().slice(0, 7), label];
  });
  return [["", "The present period"], ["previous", "The previous period"], ...months];
}

function usagePage({ redraw, signal }, query) {
  const state = {};

  const readRows = paced(async () => {
    const show = (list) => redraw(state.list ??= list);
    const size = query.search ? 1000 : MOST_ROWS;
    const request = { path: "usage", query: { ...query, size }, member: "usage", enough: MOST_ROWS };
    state.list = await readPages({ ...request, signal, show });
    redraw();
    return state.list;
  });

  function apply(event) {
    event.preventDefault();
    location.hash = `#/usage?${new URLSearchParams(new FormData(event.target.form ?? event.target))}`;
  }

  async function download() {
    state.exporting = true;
    redraw();
    try {
      const response = await send("GET", "usage", { query: { ...query, format: "csv" } });
      const href = URL.createObjectURL(await response.blob());
      h("a", { href, download: `usage-${query.period || "present"}.csv` }).click();
      URL.revokeObjectURL(href);
      state.exportProblem = response.headers.get("Missing-Rows");
    } catch (error) {
      state.exportProblem = error.message;
    }
    state.exporting = false;
    redraw();
  }

  const form = () => h("form", { class: "actions", onsubmit: apply },
    h("label", {}, "Period", select("period", periodChoices(), query.period ?? "", apply)),
    h("label", {}, "Client", h("input", { name: "search", type: "search", value: query.search })),
    h("button", {}, "Search"),
    h("button", { id: "export", type: "button", class: "primary", disabled: state.exporting, onclick: download },
      state.exporting ? "Exporting…" : "Export CSV"));

  return {
    name: "usage",
    title: "Usage",
    refresh() {
      readRows(); // it may take many seconds, and draws by itself
    },
    draw: () => [
      h("div", { class: "title" }, h("h1", {}, "Usage"), form()),
      h("div", {}, state.exportProblem && notice("bad", `The export is incomplete. ${state.exportProblem}`)),
      h("section", { id: "usage", class: "card" },
        whenLoaded(state.list, (list) => [usageTable(list, query), asOf(list)])),
    ],
  };
}

function usageTable({ rows, missing, next, searching }, query) {
  const sorted = [...rows].sort((a, b) => b.window - a.window || b.used - a.used || a.client.localeCompare(b.client));
  const period = (row) => {
    const start = row.window >= 86400 && row.start;
    const from = start && h("span", { class: "detail" }, muted(` from ${day(start)}, ${clock(start, false)}`));
    return [windowName(row.window), from];
  };
  const nobody = query.search ? "No client of that name has used anything" : "Redis has nothing that was used";
  return [
    missing.map((sentence) => notice("warn", sentence)),
    table([
      ["Client", clientLink, "name"],
      ["Limit", limitName, "name"],
      ["Period", period],
      ["Used", (row) => amount(row.used, row.currency), "number"],
      ["Of", (row) => amount(row.limit, row.currency), "number detail"],
      ["", (row) => fullnessGauge(row.used, row.limit), "wide"],
      ["Overage", (row) => row.overage ? amount(row.overage, row.currency) : muted("0"), "number"],
    ], sorted, searching ? "Searching Redis…" : `${nobody} in this period.`),
    next && !searching &&
      h("p", { class: "foot" }, `These are ${plural(rows.length, "row")} of many. Search, or export them all.`),
  ];
}
