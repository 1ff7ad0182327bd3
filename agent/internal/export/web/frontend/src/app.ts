// Lays out the page, and redraws the parts that a change of state concerns.
import { siteDetails } from "./details";
import { h, keepingFocus, put } from "./dom";
import { type Selection, select } from "./filter";
import { header } from "./header";
import { onKey } from "./keys";
import { place, programName } from "./names";
import { filterChips, searchBox, tabs } from "./navigation";
import type { Profile, Site } from "./profile";
import { markOpenSite } from "./site-list";
import { reload } from "./source";
import { NO_FILTER, onChange, state, update } from "./state";
import { hideTooltip, tooltip } from "./tooltip";
import { chosenView } from "./views";

const stackKey = (site: Site): string => site.stack.map((frame) => `${frame.name} ${place(frame)}`).join("\n");

export class App {
  private readonly header = h("header", { class: "top" });
  private readonly tabs = h("nav", { "aria-label": "Views" });
  private readonly problem = h("p", { class: "problem", role: "alert" });
  private readonly chips = h("div", { class: "chips" });
  private readonly view = h("main");
  private readonly details = h("aside", { "aria-label": "Site" });
  private selection: Selection;
  private isRefreshing = false;

  constructor(root: HTMLElement, profile: Profile) {
    this.selection = select(profile);
    const navigation = h("div", { class: "navigation" }, this.tabs, searchBox);
    const panes = h("div", { class: "panes" }, this.view, this.details);
    put(root, this.header, navigation, this.problem, this.chips, panes, tooltip);
    this.drawAll();
    onChange((changed) => keepingFocus(() => this.redraw(changed)));
    addEventListener("keydown", onKey);
  }

  private redraw(changed: Set<string>): void {
    if (Object.keys(NO_FILTER).some((key) => changed.has(key))) this.selection = select(this.selection.profile);
    if (changed.has("search") && searchBox.value !== state.search) searchBox.value = state.search;
    if (changed.size > 1 || !changed.has("site")) this.drawView();
    if (changed.has("view")) this.view.scrollTop = 0;
    if (changed.has("site") || changed.has("from") || changed.has("to")) this.drawDetails();
    if (changed.has("site")) this.details.scrollTop = 0;
  }

  private drawAll(): void {
    const { about } = this.selection.profile;
    document.title = `${programName(about)} · oakum`;
    searchBox.value = state.search;
    put(this.header, ...header(about, () => this.refresh()));
    this.drawView();
    this.drawDetails();
  }

  private drawView(): void {
    const { id, draw } = chosenView();
    hideTooltip();
    put(this.tabs, ...tabs(this.selection));
    put(this.chips, ...filterChips(this.selection));
    put(this.view, ...draw(this.selection)).dataset.view = id;
  }

  private drawDetails(): void {
    const { profile, span } = this.selection;
    const site = profile.sites[state.site];
    hideTooltip();
    put(this.details, ...(site ? siteDetails(profile, site, span) : []));
    markOpenSite();
  }

  private async refresh(): Promise<void> {
    if (this.isRefreshing) return;
    this.isRefreshing = true;
    this.header.setAttribute("aria-busy", "true");
    try {
      this.show(await reload());
      put(this.problem);
    } catch (error) {
      put(this.problem, `Could not refresh, so this is still the earlier profile: ${(error as Error).message}`);
    }
    this.isRefreshing = false;
    this.header.removeAttribute("aria-busy");
  }

  // Sites are numbered by rank, so the open one is found again by its stack.
  private show(profile: Profile): void {
    const open = this.selection.profile.sites[state.site];
    const key = open && stackKey(open);
    this.selection = select(profile);
    const isOpen = (site: Site): boolean => site.stack[0]?.name === open?.stack[0]?.name && stackKey(site) === key;
    update({ site: open ? profile.sites.findIndex(isOpen) : -1 });
    keepingFocus(() => this.drawAll());
  }
}
