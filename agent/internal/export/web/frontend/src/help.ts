// The dialog with the keys, the terms and the licences.
import { button, h } from "./dom";
import { facts } from "./widgets";

const KEYS: [string, string][] = [
  ["1 to 7", "Go to a view"],
  ["/", "Search; Enter goes on to the results"],
  ["Arrows", "Move through a table or the flame graph"],
  ["Enter", "Open a site, or zoom in on a call"],
  ["Esc", "Close the site, or else clear the filters"],
  ["r", "Refresh a live target"],
  ["t", "Light or dark"],
];

const TERMS: [string, string][] = [
  ["Site", "One call stack that allocates. A chunk is one of its allocations."],
  ["Stale", "Live, and untouched for OAKUM_STALE_AFTER."],
  ["Unreachable", "Live, and a scan found no pointer to it."],
  ["Wasted", "Held before the first access, after the last, or outside the touched range: a mean over the run."],
  ["Severity", "1 less the geometric mean of the known scores, which are Memoro's (Byma and Larus, 2018)."],
];

export function showHelp(): void {
  const dialog = h(
    "dialog",
    { "aria-label": "Help" },
    h(
      "div",
      { class: "toolbar" },
      h("h2", {}, "Keys"),
      button({}, () => dialog.close(), "Close"),
    ),
    facts(...KEYS),
    h("h2", {}, "Terms"),
    facts(...TERMS),
    h(
      "details",
      {},
      h("summary", {}, "Licences of d3-flame-graph and D3"),
      h("pre", {}, document.getElementById("licences")?.textContent ?? ""),
    ),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
