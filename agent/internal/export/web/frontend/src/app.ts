// Lays out the page, and redraws the parts that a change of state concerns.
import { siteDetails } from "./details";
import { h, keepingFocus, put } from "./dom";
import { type Selection, select } from "./filter";
import { header } from "./header";
import { onKey } from "./keys";
import { programName } from "./names";
import { filterChips, searchBox, tabs } from "./navigation";
import type { Profile } from "./profile";
import { markOpenSite } from "./site-list";
import { origin, reload } from "./source";
import { NO_FILTER, onChange, state } from "./state";
import { hideTooltip, tooltip } from "./tooltip";
import { chosenView } from "./views";
import { remark } from "./widgets";

// What the commands say of a process or a container that is no more.
const GONE = /no process with pid|has ended|not found/i;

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
    // The server keeps the last profile, which may be of a process that has ended since.
    if (origin === "live") this.refresh();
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
    const site = profile.sites.find(({ id }) => id === state.site);
    hideTooltip();
    const missing = state.site && remark("The site in this address is not in this profile.");
    put(this.details, ...(site ? siteDetails(profile, site, span) : [missing]));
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
      const { message } = error as Error;
      const what = GONE.test(message) ? "It has ended" : "Could not refresh";
      put(this.problem, `${what}, so this is still the earlier profile: ${message}`);
    }
    this.isRefreshing = false;
    this.header.removeAttribute("aria-busy");
  }

  private show(profile: Profile): void {
    this.selection = select(profile);
    keepingFocus(() => this.drawAll());
  }
}
