// Tables that are redrawn every second. Whatever comes from the gateway enters the page as a text node.

import { number } from "./format.js";

const rowsAtFirst = 10;
const moreRows = 100;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Changes only what differs, so that a redraw takes away no focus, selection or click in progress.
export function update(parent, children) {
  const wanted = children.map(child => typeof child === "string" ? document.createTextNode(child) : child);
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(child);
    if (old.isEqualNode(child)) return;
    if (child.hasChildNodes() && old.cloneNode().isEqualNode(child.cloneNode())) update(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
}

// Each part is [tone, size].
export function bar(total, ...parts) {
  return element("span", { className: "bar" }, ...parts.map(([tone, size]) => {
    const part = element("span", { className: tone });
    part.style.width = `${total ? Math.round(100 * size / total) : 0}%`;
    return part;
  }));
}

export class Table {
  #section;
  #columns;
  #empty;
  #body = element("tbody");
  #note = element("p", { className: "note" });
  #rows = [];
  #shown = rowsAtFirst;

  // A column is {title, text, cell, tone}: `cell` and `tone` are functions of a row. Without a note for when it
  // is `empty`, an empty table is hidden.
  constructor(id, columns, empty) {
    this.#section = document.getElementById(id);
    this.#columns = columns;
    this.#empty = empty;
    const titles = columns.map(({ title, text }) => element("th", { className: text ? "text" : "" }, title));
    this.#section.append(element("table", {}, element("thead", {}, element("tr", {}, ...titles)), this.#body), this.#note);
    this.#note.addEventListener("click", ({ target }) => {
      if (!target.matches("button")) return;
      this.#shown += moreRows;
      this.show(this.#rows);
    });
  }

  show(rows) {
    this.#rows = rows;
    this.#section.hidden = !rows.length && !this.#empty;
    update(this.#body, rows.slice(0, this.#shown).map(row => this.#draw(row)));
    if (rows.length <= this.#shown) return update(this.#note, rows.length || !this.#empty ? [] : [this.#empty]);
    update(this.#note, [`${number(this.#shown)} of ${number(rows.length)} `, element("button", {}, "Show more")]);
  }

  #draw(row) {
    return element("tr", {}, ...this.#columns.map(({ text, cell, tone }) => {
      const made = element("td", { className: `${text ? "text" : ""} ${tone?.(row) ?? ""}` }, ...[cell(row)].flat());
      if (text) made.title = made.textContent;
      return made;
    }));
  }
}
