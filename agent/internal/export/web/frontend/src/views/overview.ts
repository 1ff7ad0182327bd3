import { button, type Child, h } from "../dom";
import type { Selection } from "../filter";
import { bytes, count, duration, known, percent, plural } from "../format";
import { FINDINGS } from "../names";
import type { About, Profile } from "../profile";
import { scoreMeters } from "../scores";
import { isLeak, scanAge, siteList } from "../site-list";
import { update } from "../state";
import { hasFault, verdictOn } from "../verdict";
import { card, figure, findingTag, remark, tile, tiles } from "../widgets";
import { leaksAmong } from "./leaks";

const MOST_LISTED = 8;

const NO_ALLOCATOR = "needs the allocator";

function staleRemark({ about, totals }: Profile): string {
  if (!known(totals.stale)) return about.heap ? "not measured yet" : NO_ALLOCATOR;
  return about.heap?.spilled_bytes ? `${bytes(about.heap.spilled_bytes)} is on disk` : "long untouched";
}

function unreachableRemark({ about, totals }: Profile): string {
  if (known(totals.unreachable)) return scanAge(about) ? `at a scan ${scanAge(about)}` : "at the last scan";
  return about.heap ? "try oakum leaks --prove" : NO_ALLOCATOR;
}

function footprintRemark({ heap }: About): string {
  if (!heap) return NO_ALLOCATOR;
  if (heap.cgroup_limit_bytes) return `its limit is ${bytes(heap.cgroup_limit_bytes)}`;
  return heap.memory_target_bytes ? `its target is ${bytes(heap.memory_target_bytes)}` : "the process, in RAM";
}

function coverage({ heap }: About): Child {
  const share = heap?.visible_ratio;
  return share !== undefined && remark(`oakum sees ${percent(share)} of this memory: the part that comes from malloc.`);
}

// It is about the whole profile, so it stands above the filters.
export function overviewSummary(profile: Profile): Child[] {
  const { about, totals } = profile;
  const { level, headline, detail, view } = verdictOn(profile);
  return [
    h(
      "section",
      { class: "verdict", "data-level": level },
      h("div", {}, h("h2", {}, headline), h("p", {}, detail), coverage(about)),
      view !== undefined && button({}, () => update({ view }), "Show me"),
    ),
    (profile.sites.length > 0 || about.heap !== undefined) &&
      tiles(
        tile("Live", figure(totals.live, bytes), `${about.at_exit ? "at exit; " : ""}peak ${bytes(totals.peak)}`),
        tile("Wasted", figure(totals.wasted, bytes), "mean over the run"),
        tile("Stale", figure(totals.stale, bytes), staleRemark(profile)),
        tile("Unreachable", figure(totals.unreachable, bytes), unreachableRemark(profile)),
        tile(
          "Fragmentation",
          figure(about.heap?.fragmentation_bytes ?? NaN, bytes),
          about.heap ? "holes in the heap" : NO_ALLOCATOR,
        ),
        tile("Footprint", figure(about.heap?.footprint_bytes || NaN, bytes), footprintRemark(about)),
      ),
  ];
}

function worstSites({ profile, sites }: Selection): Child {
  const notable = [...leaksAmong(sites), ...sites.filter((site) => !isLeak(site) && hasFault(site))];
  const title = profile.about.verdict?.verdict === "steady" ? "Where memory could be saved" : "Fix these first";
  if (notable.length > 0) return card(title, ...siteList(profile, notable, MOST_LISTED));
  const largest = [...sites].sort((a, b) => (b.peak || 0) - (a.peak || 0));
  return card(
    "The largest sites",
    ...siteList(profile, largest, MOST_LISTED, (site) => ({ amount: bytes(site.peak), meaning: "at its peak" })),
  );
}

function findingCounts({ sites }: Selection): Child {
  const counts = new Map<string, number>();
  for (const site of sites) for (const kind of site.findings) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  const buttons = [...FINDINGS.keys()]
    .filter((kind) => counts.has(kind))
    .map((kind) =>
      button({}, () => update({ view: "sites", finding: kind }), findingTag(kind), count(counts.get(kind) ?? 0)),
    );
  return buttons.length > 0 && card("Findings", h("div", { class: "finding-counts" }, ...buttons));
}

function method({ about: { source, resolution }, totals }: Profile): Child {
  const { time_ns, range_bytes, sample_period_bytes } = resolution;
  const seen = sample_period_bytes
    ? `Waste and scores are estimated from ${plural(totals.samples, "sampled chunk")}.`
    : "Every chunk was watched.";
  return source !== "none" && remark(`${seen} Accesses are known to ${duration(time_ns)} and ${bytes(range_bytes)}.`);
}

export function provenance(profile: Profile): Child {
  const parts = [method(profile), ...profile.about.notes.map((note) => remark(note))];
  return parts.some(Boolean) && card("About this profile", ...parts);
}

export function overviewView(selection: Selection): Child[] {
  const { profile } = selection;
  const scores = card("Scores over all sites", scoreMeters(profile.totals));
  return [
    h(
      "div",
      { class: "split" },
      worstSites(selection),
      h("div", { class: "stack-of-cards" }, findingCounts(selection), scores, provenance(profile)),
    ),
  ];
}
