// The page Client: one client's limits, why it was refused, and what an operator can do about it.

const BAN_LENGTHS = [["600", "10 minutes"], ["3600", "1 hour"], ["86400", "1 day"], ["2592000", "30 days"]];
const GRANTABLE = ["sliding", "fixed", "calendar"];

function clientPage({ redraw, signal }, client) {
  const path = `clients/${encodeURIComponent(client)}`;
  const state = { notices: [] };

  async function refresh() {
    state.report = await read(path, {}, signal);
  }

  async function change(done, method, subpath, options) {
    const answer = await call(method, `${path}/${subpath}`, options);
    const undone = answer.unchecked ?? [];
    state.notices = [["good", done], ...[...undone, ...answer.notes ?? []].map((sentence) => ["warn", sentence])];
    await refresh();
    redraw();
  }

  function grant({ client: name, limits }) {
    const windows = limits
      .flatMap((limit) => limit.windows.map((window) => ({ ...window, of: limit })))
      .filter((window) => GRANTABLE.includes(window.window_type) && !window.stale)
      .sort((a, b) => Boolean(b.retry_after) - Boolean(a.retry_after) || b.window - a.window);
    const label = (window) => `${limitName(window.of)}, per ${windowName(window.window)}` +
      (window.of.currency ? `, in ${window.of.currency}` : "");
    const id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`; // a retry grants once
    confirmChange({
      title: `Grant more to ${name}`,
      text: "A grant raises the limit until its window ends.",
      fields: [
        h("label", {}, "Amount", h("input", { name: "amount", type: "number", min: 0, step: "any", required: true })),
        windows.length > 0 && h("label", {}, "Limit", select("window", windows.map((w, i) => [String(i), label(w)]))),
        h("label", { class: "inline" }, h("input", { name: "keep", type: "checkbox" }), "Keep it until it is spent"),
      ],
      verb: "Grant",
      act(form) {
        const window = windows[form.window];
        const currency = window?.of.currency;
        const units = currency ? Math.round(form.amount * MILLION) : Number(form.amount);
        return change(`Granted ${amount(units, currency)}.`, "POST", "grants", {
          query: window && { namespace: window.of.namespace, rule: window.of.rule || "(main)", window: window.window },
          headers: { "Idempotency-Key": id },
          body: { amount: units, keep: Boolean(form.keep) },
        });
      },
    });
  }

  function reset({ client: name }) {
    confirmChange({
      title: `Reset ${name}?`,
      text: "This clears its counts, grants and bans in the present period, and they leave its bill. " +
        "Past periods and kept grants stay. It cannot be undone.",
      verb: "Reset",
      destructive: true,
      act: () => change("The counts are cleared.", "POST", "reset"),
    });
  }

  function ban({ client: name }) {
    confirmChange({
      title: `Ban ${name}?`,
      text: "Every node will refuse its requests.",
      fields: [h("label", {}, "For", select("seconds", BAN_LENGTHS, "3600"))],
      verb: "Ban",
      destructive: true,
      act: (form) => change("The ban has started.", "PUT", "ban", { body: { seconds: Number(form.seconds) } }),
    });
  }

  function unban({ client: name }) {
    confirmChange({
      title: `Unban ${name}?`,
      text: "Its counts stay as they are.",
      verb: "Unban",
      act: () => change("The ban is lifted.", "DELETE", "ban"),
    });
  }

  function actions(report, mayWrite) {
    const button = (id, text, open) => h("button", { id, disabled: !mayWrite, onclick: () => open(report) }, text);
    return h("div", { class: "actions" },
      !mayWrite && muted("This token may only read."),
      button("grant", "Grant…", grant),
      button("reset", "Reset…", reset),
      isBanned(report) ? button("unban", "Unban…", unban) : button("ban", "Ban…", ban));
  }

  return {
    title: client,
    refresh,
    draw: (fleet) => whenLoaded(state.report, (report) => [
      h("div", { class: "title" },
        h("h1", {}, h("bdi", {}, report.client)), standing(report), actions(report, fleet?.may_write !== false)),
      h("div", {}, state.notices.map(([tone, text]) => notice(tone, text))),
      card("limits", "Limits", null, limitList(report)),
      card("refusals", "Why it was refused", null, refusalTable(report)),
      report.limits.flatMap((limit) => limit.windows.map((window) => window.history && historyCard(limit, window))),
      report.limits.some((limit) => limit.grants) && card("grants", "Grants", null, grantTable(report.limits)),
    ]),
  };
}

function isBanned(report) {
  return report.limits.some((limit) => limit.banned_until);
}

function standing(report) {
  if (report.refused) {
    return badge("bad", isBanned(report) ? "Banned" : "Being refused");
  }
  return badge("good", report.unchecked.length > 0 ? "Within the limits checked" : "Within its limits");
}

function limitList({ limits, notes, unchecked }) {
  const plain = (sentence) => sentence.replace(/: give --.*$/, "."); // the flags are ratelimitctl's
  return [
    limits.every((limit) => limit.unused) &&
      h("p", { class: "empty" }, "It has used none of its limits in their present windows."),
    limits.flatMap((limit) => limit.windows.map((window) => limitBar(limit, window))),
    unchecked.map((sentence) => h("p", { class: "foot warn" }, `${SIGNS.warn} Not checked: ${plain(sentence)}`)),
    notes.map((sentence) => h("p", { class: "foot" }, sentence)),
  ];
}

function limitBar(limit, window) {
  const units = (value) => amount(value, limit.currency);
  const capacity = window.burst_size || window.limit;
  const details = [
    limit.group && `plan ${limit.group}`,
    limit.place,
    limit.shared_by && `shared by ${limit.shared_by}`,
    window.granted && `${units(window.granted)} of it granted`,
    window.overage && `${units(window.overage)} overage`,
    window.dry_run && "dry run",
    window.stale && "left by an earlier config",
    !limit.banned_until && !limit.unused && `resets in ${duration(window.reset)}`,
  ].filter((detail) => detail);
  let refusal = null;
  if (limit.banned_until) {
    refusal = badge("bad", `Banned until ${moment(limit.banned_until)}`);
  } else if (window.retry_after) {
    refusal = badge("bad", window.retry_after < 0 ? "No room" : `Full for ${duration(window.retry_after)}`);
  }
  return h("div", { class: "allowance" },
    h("div", { class: "heading" },
      h("span", {}, h("strong", {}, limitName(limit)), ` per ${windowName(window.window)} `, refusal),
      h("span", {}, h("strong", {}, units(window.used)), ` of ${units(capacity)}`)),
    fullnessGauge(window.used, capacity),
    h("p", { class: "foot" }, details.join(" · ")));
}

function refusalTable({ refusals, limits }) {
  const why = (refusal) => {
    const currency = limits.find((limit) => limitName(limit) === limitName(refusal))?.currency;
    return {
      limited: `It had used ${amount(refusal.used, currency)} of ${amount(refusal.limit, currency)} ` +
        `per ${windowName(refusal.window ?? 0)}.`,
      banned: "It was banned.",
      forbidden: "Its identity or its body was not accepted.",
      unavailable: "Redis was unavailable, and the limit is not fault-tolerant.",
    }[refusal.reason];
  };
  return table([
    ["Latest", (refusal) => moment(refusal.time)],
    ["Limit", limitName, "name"],
    ["Reason", why, "name"],
    ["Refused", (refusal) => number(refusal.count), "number"],
    ["A request's id", (refusal) => h("code", {}, refusal.request_id)],
  ], refusals ?? [], "The nodes' sample of recent refusals has none of this client's.");
}

function historyCard(limit, window) {
  const legends = h("div", { class: "legends" },
    legend("admitted", "used"), legend("over", "overage"), legend("limit", "limit"));
  return card(undefined, `Past ${windowName(window.window)}s in ${limitName(limit)}`, legends,
    historyPlot([...window.history].reverse(), limit.currency));
}

function grantTable(limits) {
  const grants = limits.flatMap((limit) => (limit.grants ?? []).map((grant) => ({ ...grant, of: limit })));
  const lasts = (grant) => grant.revoked ? "Revoked" : grant.keep ? "Until it is spent" : "Until its window ends";
  return table([
    ["Given", (grant) => moment(grant.at)],
    ["Limit", (grant) => limitName(grant.of), "name"],
    ["Id", (grant) => h("code", {}, grant.id), "name"],
    ["Lasts", lasts],
    ["Amount", (grant) => amount(grant.amount, grant.of.currency), "number"],
    ["Left", (grant) => amount(grant.left, grant.of.currency), "number"],
  ], grants);
}
