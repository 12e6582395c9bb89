// Plots, as SVG that stretches to its box. Labels are HTML, so that they keep their size.

// Returns the first of 2, 4, 6, 8, 10, 20 and so on that is not below a value.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [2, 4, 6, 8, 10].map((step) => step * power).find((top) => top >= value);
}

function plot(description, top, yLabel, xLabels, ...marks) {
  const grid = [0, 50].map((y) => h("line", { x1: 0, x2: 100, y1: y, y2: y, class: "grid" }));
  const picture = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": description };
  return h("div", { class: "plot" },
    h("div", { class: "y" }, [top, top / 2, 0].map((value) => h("span", {}, yLabel(value)))),
    h("svg", picture, grid, marks),
    h("div", { class: "x" }, xLabels.map((label) => h("span", {}, label))));
}

const POINT_SECONDS = 3;

// Refused requests are stacked on the admitted ones.
function trafficPlot(points) {
  const admitted = (point) => point.admitted / POINT_SECONDS;
  const all = (point) => (point.admitted + point.refused) / POINT_SECONDS;
  const top = roundUp(Math.max(...points.map(all)));
  const edge = (rate) => points.map((point, i) => `${100 * i / (points.length - 1)},${100 - 100 * rate(point) / top}`);
  const area = (upper, lower, kind) => [
    h("path", { d: `M${[...edge(upper), ...edge(lower).reverse()].join("L")}Z`, class: `area ${kind}` }),
    h("path", { d: `M${edge(upper).join("L")}`, class: `edge ${kind}` }),
  ];
  const times = [points[0], points.at(-1)].map((point) => clock(point.time));
  return plot("Admitted and refused requests a second", top, (rate) => `${number(rate)}/s`, times,
    area(all, admitted, "refused"), area(admitted, () => 0, "admitted"));
}

// Each period is a bar, with its overage on top and a mark at its limit.
function historyPlot(periods, currency) {
  const top = roundUp(Math.max(...periods.flatMap((period) => [period.used, period.limit])));
  const y = (units) => 100 - 100 * units / top;
  const slot = 100 / periods.length;
  const width = Math.min(slot * 0.6, 10);
  const bars = periods.map((period, i) => {
    const x = (i + 0.5) * slot - width / 2;
    const bar = (from, to, kind) => h("rect", { x, width, y: y(to), height: y(from) - y(to), class: `bar ${kind}` });
    const within = period.used - period.overage;
    const limit = { x1: x - slot / 10, x2: x + width + slot / 10, y1: y(period.limit), y2: y(period.limit) };
    return [bar(0, within, "admitted"), bar(within, period.used, "over"), h("line", { ...limit, class: "limit" })];
  });
  const description = periods.map((period) => `${day(period.start)}: ${amount(period.used, currency)}`).join("; ");
  const starts = periods.map((period) => day(period.start).replace(/ \d+$/, ""));
  const figure = plot(description, top, (units) => amount(units, currency), starts, bars);
  figure.classList.add("periods");
  return figure;
}

function gauge(share, kind) {
  return h("svg", { class: "gauge", "aria-hidden": "true" },
    h("rect", { width: `${100 * Math.min(share, 1)}%`, height: "100%", class: `bar ${kind}` }));
}

function fullnessGauge(used, limit) {
  const share = limit > 0 ? used / limit : 1;
  return gauge(share, share >= 1 ? "refused" : share >= 0.8 ? "over" : "admitted");
}

function legend(kind, text) {
  return h("span", { class: `legend ${kind}` }, text);
}
