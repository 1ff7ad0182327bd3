import { button, type Child, h } from "../dom";
import type { Selection } from "../filter";
import { bytes, count } from "../format";
import { LIFETIMES } from "../names";
import { groupBy, total } from "../profile";
import { update } from "../state";
import { bar, card, figure, plainTable, remark } from "../widgets";

function bySite({ sites }: Selection): Child {
  const groups = groupBy(sites, (site) => site.lifetime);
  const allLive = total(sites, (site) => site.live);
  const allAllocated = total(sites, (site) => site.allocated);
  const rows = [...LIFETIMES].flatMap(([lifetime, name]) => {
    const group = groups.get(lifetime);
    if (!group) return [];
    const live = total(group, (site) => site.live);
    const allocated = total(group, (site) => site.allocated);
    const row = [
      button({ class: "link" }, () => update({ view: "sites", lifetime }), name),
      count(group.length),
      figure(live, bytes),
      bar(["live", live / allLive]),
      figure(allocated, bytes),
      bar(["live", allocated / allAllocated]),
    ];
    return [row];
  });
  return card(
    "Sites by lifetime",
    remark(
      "A site's class is the time within which 95% of its chunks are freed, or immortal if there is no such time. Choose one to list its sites.",
    ),
    h("div", { class: "scroller" }, plainTable(["Lifetime", "Sites", "Live", "", "Allocated", ""], rows)),
  );
}

function wholeHeap({ profile }: Selection): Child {
  const classes = profile.about.heap?.lifetime_classes ?? [];
  const all = total(classes, (entry) => entry.live_bytes);
  const rows = [...LIFETIMES].flatMap(([lifetime, name]) => {
    const live = classes.find((entry) => entry.class === lifetime)?.live_bytes;
    return live ? [[name, bytes(live), bar(["live", live / all])]] : [];
  });
  return (
    rows.length > 0 &&
    card(
      "The whole heap by lifetime",
      remark("The allocator's own count when the profile was taken. Filters do not apply to it."),
      plainTable(["Lifetime", "Live", ""], rows),
    )
  );
}

export const lifetimesView = (selection: Selection): Child[] => [bySite(selection), wholeHeap(selection)];
