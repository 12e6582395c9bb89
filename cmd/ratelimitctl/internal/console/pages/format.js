// Numbers, times and names as the pages show them.

const MILLION = 1e6;
const WINDOW_NAMES = {
  1: "second", 60: "minute", 3600: "hour", 86400: "day", 604800: "week", 2592000: "month", 31536000: "year",
};

function number(value, decimals = 0) {
  return value.toLocaleString("en-US", { maximumFractionDigits: decimals });
}

function plural(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// A limit with a currency counts in millionths of it.
function amount(units, currency) {
  if (!currency) {
    return number(units);
  }
  const digits = { minimumFractionDigits: 2, maximumFractionDigits: 6 };
  return `${(units / MILLION).toLocaleString("en-US", digits)} ${currency}`;
}

function duration(seconds) {
  for (const [size, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size || seconds > 0 && seconds % size === 0) {
      return `${number(seconds / size)} ${unit}`;
    }
  }
  return `${number(seconds)} s`;
}

function windowName(seconds) {
  return WINDOW_NAMES[seconds] ?? duration(seconds);
}

function clock(time, withSeconds = true) {
  const parts = { hour: "2-digit", minute: "2-digit", second: withSeconds ? "2-digit" : undefined };
  return new Date(time).toLocaleTimeString("en-GB", { ...parts, timeZoneName: "short" });
}

function day(time) {
  return new Date(time).toLocaleDateString("en-GB", { day: "numeric", month: "short", year: "numeric" });
}

// Leaves out today's date.
function moment(time) {
  return day(time) === day(Date.now()) ? clock(time) : `${day(time)}, ${clock(time, false)}`;
}

function limitName({ namespace, rule }) {
  return rule ? `${namespace} › ${rule}` : namespace;
}

function clientPath(client) {
  return `#/clients/${encodeURIComponent(client)}`;
}

// Returns a link to the client of a row.
function clientLink({ client, identifier, identity }) {
  const name = identifier === "global" ? "everybody" : client || identity;
  return [h("a", { href: clientPath(`${identifier}=${identity}`) }, h("bdi", {}, name)), " ", muted(identifier)];
}
