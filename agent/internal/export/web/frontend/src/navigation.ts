// The tabs, the search box and the filters that are in force.
import { button, type Child, h } from "./dom";
import type { Selection } from "./filter";
import { count, duration, plural } from "./format";
import { findingName, lifetimeName } from "./names";
import { isLeak } from "./site-list";
import { NO_FILTER, type State, state, update } from "./state";
import { chosenView, VIEWS } from "./views";

const TYPING_PAUSE_MS = 120;

export const searchBox = h("input", {
  id: "search",
  type: "search",
  placeholder: "Search functions, files, types ( / )",
  "aria-label": "Search",
  spellcheck: "false",
  autocomplete: "off",
});

let typing = 0;
searchBox.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => update({ search: searchBox.value }), TYPING_PAUSE_MS);
});

// On a narrow screen a site's panel covers the view, so it has to go.
export function openView(view: string): void {
  const panel = document.querySelector("aside");
  update(panel && getComputedStyle(panel).position === "absolute" ? { view, site: "" } : { view });
}

export function tabs({ sites }: Selection): Child[] {
  const leaks = sites.filter(isLeak).length;
  return VIEWS.map(({ id, name }, i) =>
    button(
      { id: `tab-${id}`, "aria-current": id === chosenView().id && "page", title: `${name} (${i + 1})` },
      () => openView(id),
      name,
      id === "leaks" && leaks > 0 && h("span", { class: "tag leak" }, count(leaks)),
    ),
  );
}

export function filterChips({ profile, sites, span, filtered }: Selection): Child[] {
  if (!filtered || chosenView().id === "fragmentation") return [];
  const chip = (text: string, undo: Partial<State>): HTMLElement =>
    button({ class: "chip", title: "Remove this filter" }, () => update(undo), h("span", {}, text), "×");
  return [
    h("b", { id: "matches" }, `${count(sites.length)} of ${plural(profile.sites.length, "site")}`),
    state.search && chip(`search: ${state.search}`, { search: "" }),
    state.finding && chip(findingName(state.finding), { finding: "" }),
    state.type && chip(`type: ${state.type}`, { type: "" }),
    state.lifetime && chip(`lifetime: ${lifetimeName(state.lifetime)}`, { lifetime: "" }),
    span && chip(`${duration(span.from)} to ${duration(span.to)}`, { from: 0, to: 0 }),
    button({ class: "link" }, () => update(NO_FILTER), "Clear all"),
  ];
}
