// A short list of sites, each with what is wrong with it.
import { button, type Child, h } from "./dom";
import { chosenSpan } from "./filter";
import { bytes, count, duration, known, rate } from "./format";
import { siteContext, siteName } from "./names";
import type { About, Profile, Site } from "./profile";
import { levelOf } from "./severity";
import { state, update } from "./state";
import { findingTag, remark } from "./widgets";

export function siteTitle(site: Site): HTMLElement {
  return h(
    "span",
    { class: "site-title" },
    h("b", {}, h("bdi", {}, siteName(site))),
    h("small", {}, siteContext(site)),
  );
}

export function markOpenSite(): void {
  for (const element of document.querySelectorAll<HTMLElement>("[data-site]")) {
    element.classList.toggle("open", element.dataset.site === state.site);
  }
}

export const isLeak = (site: Site): boolean => site.leaking || site.unreachable > 0;

export function scanAge({ heap }: About): string {
  return heap?.scan_age_seconds === undefined ? "" : `${duration(Math.round(heap.scan_age_seconds) * 1e9)} old`;
}

export function leakSentence(site: Site, about: About): string {
  const scan = scanAge(about) ? `The last scan, ${scanAge(about)},` : "The last scan";
  const growth = site.growth > 0 ? `It grows by ${rate(site.growth)}.` : "It has stopped growing, and holds on.";
  return [
    site.leaking && growth,
    site.stale > 0 && `${bytes(site.stale)} of it has long gone untouched.`,
    site.unreachable > 0 && `Nothing points to ${bytes(site.unreachable)} of it: add the missing free.`,
    site.unreachable === 0 && `${scan} found none of it unreachable: look for a container that is never trimmed.`,
    !known(site.unreachable) && scanAge(about) && `${scan} did not see this site.`,
  ]
    .filter(Boolean)
    .join(" ");
}

// The time filter changes none of these.
export const WHOLE_RUN = new Set(["wasted", "stale", "unreachable"]);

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
  const isTimed = chosenSpan(profile) !== undefined;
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
          class: site.id === state.site && "open",
          "data-site": site.id,
          "data-level": isLeak(site) ? "leak" : levelOf(site),
        },
        () => update({ site: site.id }),
        siteTitle(site),
        h(
          "span",
          { class: "stake" },
          h("b", {}, amount),
          h("small", {}, meaning, isTimed && WHOLE_RUN.has(meaning) && ", whole run"),
        ),
        h(
          "span",
          { class: "advice" },
          tag,
          isTimed && h("small", {}, "Over the whole run: "),
          isLeak(site) ? leakSentence(site, profile.about) : advice?.sentence,
        ),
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
