// Building and updating elements. Text only ever becomes text nodes, so no client's name can become markup.

const SVG_TAGS = new Set(["svg", "path", "rect", "line"]);
const HANDLERS = ["onclick", "onsubmit", "onchange"];

// Returns an element. Attributes that are false or missing are left out, and so are such children.
function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) {
      element[name] = value;
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...children.flat(Infinity).filter((child) => child));
  return element;
}

// Makes an element's children equal to another's, and touches only what differs. So a refresh keeps the
// focus, the selection and whatever is being typed.
function patch(shown, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, i) => {
    const old = shown.childNodes[i];
    if (!old) {
      shown.append(child);
    } else if (old.nodeName !== child.nodeName) {
      old.replaceWith(child);
    } else if (old.nodeType === Node.ELEMENT_NODE) {
      patchAttributes(old, child);
      patch(old, child);
    } else if (old.data !== child.data) {
      old.data = child.data;
    }
  });
  while (shown.childNodes.length > children.length) {
    shown.lastChild.remove();
  }
}

function patchAttributes(shown, wanted) {
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (!wanted.hasAttribute(name)) {
      shown.removeAttribute(name);
    } else if (shown.getAttribute(name) !== wanted.getAttribute(name)) {
      shown.setAttribute(name, wanted.getAttribute(name));
    }
  }
  for (const name of HANDLERS) {
    shown[name] = wanted[name];
  }
}

const SIGNS = { good: "✓", warn: "▲", bad: "✕" }; // colour is never the only sign

function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, `${SIGNS[tone]} ${text}`);
}

function notice(tone, text) {
  return h("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, `${SIGNS[tone]} ${text}`);
}

function card(id, title, aside, ...content) {
  return h("section", { id, class: "card" }, h("div", { class: "heading" }, h("h2", {}, title), aside), content);
}

function muted(text) {
  return h("span", { class: "muted" }, text);
}

// Returns a table, or else the sentence that says why it is empty. A column is a title, a function from a
// row to its cell, and maybe the cell's class.
function table(columns, rows, whyEmpty) {
  if (rows.length === 0) {
    return h("p", { class: "empty" }, whyEmpty);
  }
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const body = rows.map((row) => h("tr", {}, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)))));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

// Returns what a part of a page shows: its content, or why there is none.
function whenLoaded(answer, draw) {
  if (!answer) {
    return h("p", { class: "empty" }, "Loading…");
  }
  return answer.problem ? notice("bad", answer.problem) : draw(answer);
}

// Asks before a change. act gets the form's values. If it fails, the dialog stays open and says why.
function confirmChange({ title, text, fields = [], verb, destructive, act }) {
  const dialog = document.querySelector("dialog");
  const problem = h("p", { class: "bad", role: "alert" });
  const submit = h("button", { class: destructive ? "danger" : "primary" }, verb);
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const onsubmit = async (event) => {
    event.preventDefault();
    submit.disabled = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
      submit.disabled = false;
    }
  };
  dialog.setAttribute("aria-label", title);
  dialog.replaceChildren(h("form", { onsubmit },
    h("h2", {}, title), h("p", {}, text), fields, problem, h("div", { class: "actions" }, cancel, submit)));
  dialog.showModal();
}

function select(name, options, chosen, onchange) {
  const entries = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { name, onchange }, entries);
}
