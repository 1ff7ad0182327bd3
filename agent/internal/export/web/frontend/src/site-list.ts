// A short list of sites, each with what is wrong with it.
import { button, type Child, h } from "./dom";
import { bytes, count, rate } from "./format";
import { siteContext, siteName } from "./names";
import type { Profile, Site } from "./profile";
import { levelOf } from "./severity";
import { state, update } from "./state";
import { findingTag, remark } from "./widgets";

export function siteTitle(site: Site): HTMLElement {
  return h("span", { class: "site-title" }, h("b", {}, siteName(site)), h("small", {}, siteContext(site)));
}

export function markOpenSite(): void {
  for (const element of document.querySelectorAll<HTMLElement>("[data-site]")) {
    element.classList.toggle("open", element.dataset.site === String(state.site));
  }
}

export const isLeak = (site: Site): boolean => site.leaking || site.unreachable > 0;

export function leakSentence(site: Site): string {
  const growth = site.growth > 0 ? `It grows by ${rate(site.growth)}.` : "It has stopped growing, and holds on.";
  return [
    site.leaking && growth,
    site.stale > 0 && `${bytes(site.stale)} of it has long gone untouched.`,
    site.unreachable > 0 && `Nothing points to ${bytes(site.unreachable)} of it: add the missing free.`,
    site.unreachable === 0 && "The last scan found none of it unreachable: look for a container that is never trimmed.",
  ]
    .filter(Boolean)
    .join(" ");
}

export interface Stake {
  amount: string;
  meaning: string;
}

function usualStake(site: Site): Stake {
  if (isLeak(site) || !(site.wasted > 0)) {
    return site.live > 0
      ? { amount: bytes(site.live), meaning: "live" }
      : { amount: bytes(site.allocated), meaning: "allocated" };
  }
  return { amount: bytes(site.wasted), meaning: "wasted" };
}

export function siteList(profile: Profile, sites: Site[], most: number, stakeOf = usualStake): Child[] {
  const item = (site: Site): HTMLElement => {
    const [advice] = profile.adviceOn(site);
    const { amount, meaning } = stakeOf(site);
    const tag = isLeak(site)
      ? h("span", { class: "tag leak" }, site.leaking ? "leaking" : "unreachable")
      : advice?.kind && findingTag(advice.kind);
    return h(
      "li",
      {},
      button(
        {
          id: `site-${site.index}`,
          class: site.index === state.site && "open",
          "data-site": site.index,
          "data-level": isLeak(site) ? "leak" : levelOf(site),
        },
        () => update({ site: site.index }),
        siteTitle(site),
        h("span", { class: "stake" }, h("b", {}, amount), h("small", {}, meaning)),
        h("span", { class: "advice" }, tag, isLeak(site) ? leakSentence(site) : advice?.sentence),
      ),
    );
  };
  const rest = sites.length - most;
  const toTable = button({ class: "link" }, () => update({ view: "sites" }), "The table has every site.");
  return [
    h("ol", { class: "site-list" }, ...sites.slice(0, most).map(item)),
    rest > 0 && remark(`And ${count(rest)} more. `, toTable),
  ];
}
