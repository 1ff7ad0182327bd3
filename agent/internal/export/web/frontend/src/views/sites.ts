import * as columns from "../columns";
import { type Child, h } from "../dom";
import type { Selection } from "../filter";
import { siteName } from "../names";
import type { Site } from "../profile";
import { siteTitle } from "../site-list";
import { state, update } from "../state";
import { type Column, virtualTable } from "../table";

const COLUMNS: Column<Site>[] = [
  { name: "Site", width: "minmax(230px, 2fr)", order: { text: siteName }, cell: siteTitle },
  columns.SEVERITY,
  columns.WASTED,
  columns.LIVE,
  columns.STALE,
  columns.UNREACHABLE,
  columns.FINDINGS,
  columns.PEAK,
  columns.ALLOCATED,
  columns.CHUNKS,
  {
    name: "Type",
    width: "minmax(120px, 1fr)",
    order: { text: ({ type }) => type },
    cell: ({ type }) => (type ? h("code", { title: type }, type) : h("span", { class: "unknown" }, "not known")),
  },
];

export function sitesView({ sites, span }: Selection): Child[] {
  return virtualTable({
    name: "Sites",
    rows: [...sites.filter((site) => site.leaking), ...sites.filter((site) => !site.leaking)],
    columns: COLUMNS,
    isTimed: Boolean(span),
    order: state.siteOrder,
    reorder: (siteOrder) => update({ siteOrder }),
    open: (site) => update({ site: site.id }),
    siteOf: (site) => site.id,
    openSite: () => state.site,
  });
}
