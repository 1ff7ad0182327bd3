// Small parts that several views use.
import { button, type Child, h, styled } from "./dom";
import { known, NOT_KNOWN } from "./format";
import { findingName, isFault } from "./names";
import { NO_FILTER, update } from "./state";

export function figure(value: number, format: (value: number) => string): Child {
  return known(value) ? format(value) : h("span", { class: "unknown" }, NOT_KNOWN);
}

export function tile(name: string, value: Child, remark: string): HTMLElement {
  return h(
    "div",
    { class: "tile", "data-tile": name },
    h("dt", {}, name),
    h("dd", { class: "value" }, value),
    h("dd", { class: "remark" }, remark),
  );
}

export const tiles = (...children: Child[]): HTMLElement => h("dl", { class: "tiles" }, ...children);

export const card = (title: string, ...children: Child[]): HTMLElement =>
  h("section", { class: "card" }, h("h2", {}, title), ...children);

export const remark = (...children: Child[]): HTMLElement => h("p", { class: "remark" }, ...children);

// Text between backticks is set as code. Only for our own sentences.
export const prose = (text: string): Child[] => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

export const empty = (title: string, help: string, ...more: Child[]): HTMLElement =>
  h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, ...prose(help)), ...more);

export const noMatch = (): HTMLElement =>
  empty(
    "Nothing matches the filters",
    "A search looks for each of its words in functions, files, modules and types.",
    button({}, () => update(NO_FILTER), "Clear the filters"),
  );

export const findingTag = (kind: string): HTMLElement =>
  h("span", { class: isFault(kind) ? "tag fault" : "tag" }, findingName(kind));

// Parts side by side, each a class and a share of the whole width.
export function bar(...parts: [name: string, share: number][]): HTMLElement {
  const fills = parts.map(([name, share]) => styled(h("i", { class: name }), { width: `${100 * (share || 0)}%` }));
  return h("span", { class: "bar", "aria-hidden": "true" }, ...fills);
}

export function choices(
  name: string,
  options: [value: string, label: string][],
  chosen: string,
  choose: (value: string) => void,
): HTMLElement {
  const buttons = options.map(([value, label]) =>
    button({ id: `${name}-${value}`, "aria-pressed": String(value === chosen) }, () => choose(value), label),
  );
  return h("div", { class: "choices", role: "group", "aria-label": name }, ...buttons);
}

// Columns after the first are figures, and one with no heading is a picture.
export function plainTable(headings: string[], rows: Child[][]): HTMLTableElement {
  const line = (tag: "th" | "td", cells: Child[]): HTMLElement =>
    h("tr", {}, ...cells.map((cell, i) => h(tag, { class: headings[i] === "" && "picture" }, cell)));
  return h(
    "table",
    { class: "plain" },
    h("thead", {}, line("th", headings)),
    h("tbody", {}, ...rows.map((cells) => line("td", cells))),
  );
}

export function facts(...pairs: [name: string, value: Child][]): HTMLElement {
  return h("dl", { class: "facts" }, ...pairs.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}
