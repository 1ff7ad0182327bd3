// A sortable table that makes elements only for the rows in sight.
import { button, type Child, h, put, styled } from "./dom";
import { known } from "./format";
import { markOpenSite } from "./site-list";
import { figure, remark } from "./widgets";

const ROW_PIXELS = 44;
const SPARE_ROWS = 6;

export interface Column<Row> {
  name: string;
  help?: string;
  isOfWholeRun?: boolean;
  width: string;
  order: { figure: (row: Row) => number } | { text: (row: Row) => string };
  cell: (row: Row) => Child;
}

export function figureColumn<Row>(
  name: string,
  help: string,
  value: (row: Row) => number,
  format: (value: number) => string,
): Column<Row> {
  return { name, help, width: "88px", order: { figure: value }, cell: (row) => figure(value(row), format) };
}

export interface Table<Row> {
  name: string;
  rows: Row[];
  columns: Column<Row>[];
  order: string; // as in State
  reorder: (order: string) => void;
  open: (row: Row) => void;
  siteOf?: (row: Row) => string;
  openSite?: () => string;
  // With a time filter, the columns that ignore it say so.
  isTimed: boolean;
}

// What is not known comes last, in either direction.
function sorted<Row>({ rows, columns, order }: Table<Row>): Row[] {
  const by = columns.find(({ name }) => name === order.replace(/^-/, ""))?.order;
  if (!by) return rows;
  const sign = order.startsWith("-") ? -1 : 1;
  const keyed = rows.map((row) => ({ row, key: "figure" in by ? by.figure(row) : by.text(row).toLowerCase() || NaN }));
  keyed.sort((a, b) => {
    const unknowns = Number(Number.isNaN(a.key)) - Number(Number.isNaN(b.key));
    return unknowns || sign * (Number(a.key > b.key) - Number(a.key < b.key));
  });
  return keyed.map(({ row }) => row);
}

function heading<Row>({ order, reorder, isTimed }: Table<Row>, column: Column<Row>): HTMLElement {
  const { name, help, order: by, isOfWholeRun } = column;
  const [first, second] = "figure" in by ? [`-${name}`, name] : [name, `-${name}`];
  const direction = (order === name && "ascending") || (order === `-${name}` && "descending");
  const cycle = (): void => reorder(order === first ? second : order === second ? "" : first);
  return h(
    "div",
    { role: "columnheader", "aria-sort": direction, class: "figure" in by && "figure" },
    button({ id: `sort-${name.replaceAll(" ", "-")}`, title: help }, cycle, name, isTimed && isOfWholeRun && "*"),
  );
}

export function virtualTable<Row>(table: Table<Row>): Child[] {
  const rows = sorted(table);
  const isBlank = ({ order }: Column<Row>): boolean =>
    "figure" in order && !rows.some((row) => known(order.figure(row)));
  const blank = table.columns.filter(isBlank);
  const columns = table.columns.filter((column) => !blank.includes(column));
  const body = styled(h("div", { role: "rowgroup", class: "rows" }), { height: `${rows.length * ROW_PIXELS}px` });
  const head = h("div", { role: "row", class: "head" }, ...columns.map((column) => heading(table, column)));
  const grid = h(
    "div",
    { id: "table", class: "grid-table", role: "grid", tabindex: 0, "aria-label": table.name },
    head,
    body,
  );
  grid.setAttribute("aria-rowcount", String(rows.length + 1));
  styled(grid, { "--columns": columns.map(({ width }) => width).join(" "), "--row": `${ROW_PIXELS}px` });

  const shown = new Map<number, HTMLElement>();
  let cursor = Math.max(
    0,
    rows.findIndex((row) => table.siteOf && table.siteOf(row) === table.openSite?.()),
  );
  const line = (row: Row, index: number): HTMLElement => {
    const cells = columns.map(({ cell, order }) =>
      h("div", { role: "gridcell", class: "figure" in order && "figure" }, cell(row)),
    );
    const element = h("div", { role: "row", id: `row-${index}`, "aria-rowindex": index + 2 }, ...cells);
    element.addEventListener("click", () => {
      cursor = index;
      table.open(row);
      draw();
    });
    if (table.siteOf) element.dataset.site = table.siteOf(row);
    return styled(element, { top: `${index * ROW_PIXELS}px` });
  };
  const draw = (): void => {
    const first = Math.max(0, Math.floor(grid.scrollTop / ROW_PIXELS) - SPARE_ROWS);
    const end = Math.min(rows.length, first + Math.ceil(grid.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
    const lines = rows.slice(first, end).map((row, i) => shown.get(first + i) ?? line(row, first + i));
    shown.clear();
    for (const [i, element] of lines.entries()) {
      shown.set(first + i, element);
      element.setAttribute("aria-selected", String(first + i === cursor));
    }
    put(body, ...lines);
    markOpenSite();
    grid.setAttribute("aria-activedescendant", `row-${cursor}`);
  };
  const reveal = (): void => {
    const top = cursor * ROW_PIXELS;
    grid.scrollTop = Math.min(top, Math.max(grid.scrollTop, top + ROW_PIXELS + head.offsetHeight - grid.clientHeight));
    draw();
  };

  grid.addEventListener("scroll", draw);
  new ResizeObserver(reveal).observe(grid);
  grid.addEventListener("keydown", (event) => {
    if (event.target !== grid || event.ctrlKey || event.metaKey || event.altKey) return;
    const page = Math.max(1, Math.floor(grid.clientHeight / ROW_PIXELS) - 1);
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      j: 1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      End: rows.length,
      Home: -rows.length,
      Enter: 0,
    };
    const move = moves[event.key];
    if (move === undefined) return;
    event.preventDefault();
    cursor = Math.max(0, Math.min(rows.length - 1, cursor + move));
    if (move === 0 || table.openSite?.()) table.open(rows[cursor] as Row);
    reveal();
  });
  const missing = blank.map(({ name }) => name.toLowerCase()).join(", ");
  return [
    grid,
    table.isTimed && remark("* For the whole run, and not just the chosen time."),
    missing !== "" && remark(`Not known for any of these: ${missing}.`),
  ];
}
