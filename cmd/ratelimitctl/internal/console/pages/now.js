// The page Now: whether all is well, and who is sending what.

const ORDERS = { rate: "Busiest", refusals: "Most refused", fullness: "Fullest" };
const NODE_STATES = {
  up: ["good", "Up"], degraded: ["warn", "Degraded"], stopped: ["bad", "Stopped"], silent: ["bad", "Silent"],
};
const MOST_BANS = 20;

function nowPage({ redraw, signal }) {
  const state = { by: "rate" };

  const readBans = paced(async () => {
    const show = (list) => redraw(state.bans ??= list);
    const query = { size: MOST_BANS };
    state.bans = await readPages({ path: "bans", query, member: "bans", enough: MOST_BANS, signal, show });
    redraw();
    return state.bans;
  });

  async function readTop() {
    const by = state.by;
    state.top = { by, ...await read("top", { by, count: 10 }, signal) };
  }

  async function readEvents() {
    state.events = await read("events", { size: 8 }, signal);
  }

  async function choose(by) {
    state.by = by;
    await readTop();
    redraw();
  }

  return {
    name: "now",
    title: "Now",
    refresh() {
      readBans(); // it may take many seconds, and draws by itself
      return Promise.all([readTop(), readEvents()]);
    },
    draw(fleet) {
      const tabs = Object.entries(ORDERS).map(([by, label]) =>
        h("button", { "aria-pressed": String(by === state.by), "data-by": by, onclick: () => choose(by) }, label));
      return [
        h("div", { id: "health" }, whenLoaded(fleet, health)),
        card("traffic", "Requests", fleet?.traffic && trafficTotals(fleet.traffic), whenLoaded(fleet, traffic)),
        h("div", { class: "columns" },
          card("top", "Top clients", h("div", { class: "tabs" }, tabs),
            whenLoaded(state.top, (top) => topTable(top, fleet))),
          h("div", {},
            card("bans", "Bans", state.bans && asOf(state.bans), whenLoaded(state.bans, banTable)),
            card("events", "Latest events", null, whenLoaded(state.events, eventTable)))),
        card("nodes", "Nodes", null, whenLoaded(fleet, nodeTable)),
      ];
    },
  };
}

function health({ nodes, problems }) {
  const of = (states) => nodes.filter((node) => states.includes(node.state)).length;
  const share = (count) => `${count} of ${plural(nodes.length, "node")} ${count === 1 ? "is" : "are"}`;
  const sum = (member) => nodes.reduce((total, node) => total + node[member], 0);
  const eventsProblem = nodes.find((node) => node.events_problem)?.events_problem;
  const notices = [
    nodes.length === 0 && notice("bad", "No node has reported to this Redis in the last 15 minutes."),
    of(["stopped", "silent"]) > 0 && notice("bad", `${share(of(["stopped", "silent"]))} down.`),
    of(["degraded"]) > 0 && notice("warn", `${share(of(["degraded"]))} limiting without Redis, or did a moment ago.`),
    sum("uncounted_hits") + sum("unchecked_requests") > 0 &&
      notice("warn", "Some requests are missing from the counts. The nodes below say how many."),
    eventsProblem && notice("warn", `Thresholds and bans are not reported: ${eventsProblem}`),
    ...problems.map((problem) => notice("bad", problem)),
  ].filter((shown) => shown);
  return notices.length > 0 ? notices : notice("good", `${share(nodes.length)} up and counting in Redis.`);
}

function trafficTotals(points) {
  const lastMinute = points.slice(-60 / POINT_SECONDS);
  const total = (member) => number(lastMinute.reduce((sum, point) => sum + point[member], 0));
  return h("div", { class: "legends" },
    legend("admitted", `${total("admitted")} admitted`), legend("refused", `${total("refused")} refused`),
    muted("in the last minute"));
}

function traffic(fleet) {
  if (fleet.traffic.length < 2) {
    return h("p", { class: "empty" }, "The plot starts a few seconds after a node does.");
  }
  return trafficPlot(fleet.traffic);
}

function topTable({ by, clients }, fleet) {
  const most = clients[0]?.count;
  const counts = (title, kind) => [
    [title, (row) => number(row.count), "number"],
    ["", (row) => gauge(row.count / most, kind), "wide"],
  ];
  const figures = {
    rate: counts("Requests", "admitted"),
    refusals: counts("Refused", "refused"),
    fullness: [
      ["Used", (row) => `${number(100 * row.count / (row.limit || 1))}% of the ${windowName(row.window)}`, "number"],
      ["", (row) => fullnessGauge(row.count, row.limit), "wide"],
    ],
  };
  const reporting = fleet?.nodes?.some((node) => node.silent_for < 60);
  const nothing = by === "refusals" ? "Nobody was refused in the last minute." : "No request came in the last minute.";
  return [
    table([["Client", clientLink, "name"], ["Limit", limitName, "name"], ...figures[by]], clients,
      reporting ? nothing : "No node is reporting, so nothing is known."),
    clients.length > 0 && h("p", { class: "foot" }, "In the last minute, on all nodes."),
  ];
}

function banTable({ rows, missing, next, searching }) {
  const bans = rows.filter((ban) => new Date(ban.until) > Date.now()).sort((a, b) => b.until.localeCompare(a.until));
  const until = (ban) => moment(ban.until) + (ban.dry_run ? " (dry run)" : "");
  return [
    missing.map((sentence) => notice("warn", sentence)),
    table([["Client", clientLink, "name"], ["Limit", limitName, "name"], ["Until", until]], bans,
      searching ? "Searching Redis…" : "Nobody is banned."),
    next && !searching && h("p", { class: "foot" }, "There may be more. ratelimitctl bans lists them all."),
  ];
}

function describeEvent(event) {
  const what = {
    "threshold.reached": () => `reached ${event.threshold}% of the ${windowName(event.window)}'s limit`,
    "ban.started": () => `banned until ${moment(event.until)}`,
    "ban.lifted": () => "unbanned",
    "grant.added": () => `granted ${amount(event.amount, event.currency)}`,
    "grant.revoked": () => "had a grant revoked",
    "counters.reset": () => "reset",
  }[event.type]?.() ?? event.type;
  const how = [event.dry_run && " in a dry run", event.actor && muted(` by ${event.actor}`)];
  return [clientLink(event), " ", what, muted(` in ${limitName(event)}`), how];
}

function eventTable({ events }) {
  const latestFirst = [...events].sort((a, b) => Date.parse(b.time) - Date.parse(a.time)); // nodes report in batches
  return table([["Time", (event) => moment(event.time)], ["Event", describeEvent, "name"]], latestFirst,
    "No threshold, ban or change has been recorded.");
}

function nodeTable({ nodes }) {
  const name = (node) => { // on a shared host, what only its own socket's path has tells it apart
    const others = nodes.filter((other) => other !== node && other.host === node.host);
    const parts = ({ socket }) => socket.split("/");
    const own = parts(node).filter((part) => others.some((other) => !parts(other).includes(part)));
    return h("span", { title: node.socket }, h("bdi", {}, node.host), " ", muted(own.join("/")));
  };
  const redis = (node) => {
    const working = node.state === "up" ? "In use" : "Unknown";
    return node.without_redis > 0 ? `Missed ${plural(node.without_redis, "request")}` : working;
  };
  const losses = (node) => [
    node.uncounted_hits > 0 && `${number(node.uncounted_hits)} uncounted`,
    node.unchecked_requests > 0 && `${number(node.unchecked_requests)} unchecked`,
    node.lost_events > 0 && plural(node.lost_events, "event"),
  ].filter((loss) => loss).join(", ") || "None";
  return table([
    ["State", (node) => badge(...NODE_STATES[node.state])],
    ["Host", name, "name"],
    ["Release", (node) => node.release],
    ["Front end", (node) => node.front_end || muted("No request yet")],
    ["Redis", redis],
    ["Losses", losses],
    ["Requests a minute", (node) => number(node.requests), "number"],
    ["Last seen", (node) => `${duration(node.silent_for)} ago`, "number"],
  ], nodes, "Nodes report to their Redis every 3 seconds, from release 0.3.0 on.");
}
