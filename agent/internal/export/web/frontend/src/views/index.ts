// The views, in the order of their tabs.
import type { Child } from "../dom";
import type { Selection } from "../filter";
import { noSites } from "../gaps";
import { state } from "../state";
import { timeFilter } from "../time-filter";
import { noMatch } from "../widgets";
import { flameView } from "./flame";
import { fragmentationView } from "./fragmentation";
import { leaksView } from "./leaks";
import { lifetimesView } from "./lifetimes";
import { overviewSummary, overviewView, provenance } from "./overview";
import { sitesView } from "./sites";
import { typesView } from "./types";

export interface View {
  id: string;
  name: string;
  draw: (selection: Selection) => Child[];
}

function ofSites(draw: View["draw"]): View["draw"] {
  return (selection) => {
    const { profile, sites } = selection;
    if (profile.sites.length === 0) return [noSites(profile), provenance(profile)];
    return [timeFilter(selection), ...(sites.length > 0 ? draw(selection) : [noMatch()])];
  };
}

const OVERVIEW: View = {
  id: "overview",
  name: "Overview",
  draw: (selection) => [
    ...(selection.profile.sites.length > 0 || selection.profile.about.heap || selection.profile.about.verdict
      ? overviewSummary(selection.profile)
      : []),
    ...ofSites(overviewView)(selection),
  ],
};

export const VIEWS: View[] = [
  OVERVIEW,
  { id: "flame", name: "Flame graph", draw: ofSites(flameView) },
  { id: "sites", name: "Sites", draw: ofSites(sitesView) },
  { id: "types", name: "Types", draw: ofSites(typesView) },
  { id: "leaks", name: "Leaks", draw: ofSites(leaksView) },
  { id: "lifetimes", name: "Lifetimes", draw: ofSites(lifetimesView) },
  { id: "fragmentation", name: "Fragmentation", draw: fragmentationView },
];

export const chosenView = (): View => VIEWS.find(({ id }) => id === state.view) ?? OVERVIEW;
