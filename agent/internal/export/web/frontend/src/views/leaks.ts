import type { Child } from "../dom";
import type { Selection } from "../filter";
import { bytes, count, rate } from "../format";
import { GAPS, NEEDS_ALLOCATOR } from "../gaps";
import { type About, type Site, total } from "../profile";
import { isLeak, siteList } from "../site-list";
import { card, empty, figure, prose, remark, tile, tiles } from "../widgets";

const MOST_LISTED = 50;

export const leaksAmong = (sites: Site[]): Site[] =>
  sites.filter(isLeak).sort((a, b) => b.growth - a.growth || b.live - a.live);

const isClear = ({ verdict }: About): boolean => !["growing", "unknown", "leaking"].includes(verdict?.verdict ?? "");

function neverFreed({ profile, sites }: Selection): Child {
  const left = sites.filter((site) => (profile.sites[site.index] as Site).live > 0);
  const atExit = (site: Site): number => (profile.sites[site.index] as Site).live;
  left.sort((a, b) => atExit(b) - atExit(a));
  return (
    left.length > 0 &&
    card(
      "Never freed",
      remark("These were live when the program ended. That is a leak only if they pile up while it runs."),
      ...siteList(profile, left, MOST_LISTED, (site) => ({ amount: bytes(atExit(site)), meaning: "at exit" })),
    )
  );
}

export function leaksView(selection: Selection): Child[] {
  const { profile, sites, filtered } = selection;
  const leaks = leaksAmong(sites);
  const atExit = profile.about.at_exit && neverFreed(selection);
  if (atExit && !profile.about.heap) {
    return [atExit, remark("Which of them leak is judged from the allocator's stats. ", ...prose(NEEDS_ALLOCATOR))];
  }
  if (leaks.length === 0) {
    const verdict = profile.about.heap
      ? empty(
          filtered
            ? "No matching site is leaking"
            : isClear(profile.about)
              ? "No site is leaking"
              : "No site can be named",
          "A site counts once it has kept growing, or holds memory that nothing points to. Memory from outside `malloc` is not seen.",
          !isClear(profile.about) && remark(profile.about.verdict?.reason),
        )
      : empty(
          "Leaks are not known",
          `They are judged from the allocator's stats, which this profile lacks. ${NEEDS_ALLOCATOR}`,
        );
    return [verdict, atExit];
  }
  const unfiltered = selection.span ? ", whole run" : "";
  const sum = (key: "live" | "growth" | "stale" | "unreachable"): number => total(leaks, (site) => site[key]);
  return [
    tiles(
      tile("Sites", count(leaks.length), "leaking, or with unreachable memory"),
      tile("Live", figure(sum("live"), bytes), "that they hold"),
      tile("Growth", figure(sum("growth"), rate), `together${unfiltered}`),
      tile("Stale", figure(sum("stale"), bytes), `long untouched${unfiltered}`),
      tile("Unreachable", figure(sum("unreachable"), bytes), `nothing points to it${unfiltered}`),
    ),
    card(
      "Fastest first",
      ...siteList(profile, leaks, MOST_LISTED),
      Number.isNaN(sum("unreachable")) &&
        remark("Whether they are unreachable is not known. ", ...prose(GAPS.unreachable)),
    ),
    atExit,
  ];
}
