// The columns that the tables of sites and types share.
import { h } from "./dom";
import { bytes, count, score } from "./format";
import { findingName } from "./names";
import type { Measures } from "./profile";
import { rank, severityMark } from "./severity";
import { type Column, figureColumn } from "./table";
import { figure, findingTag } from "./widgets";

const timed = figureColumn<Measures>;
const column: typeof timed = (...parts) => ({ ...timed(...parts), isOfWholeRun: true });

export const SEVERITY: Column<Measures> = {
  name: "Severity",
  isOfWholeRun: true,
  help: "1 less the geometric mean of the scores",
  width: "100px",
  order: { figure: rank },
  cell: severityMark,
};

export const FINDINGS: Column<Measures> = {
  name: "Findings",
  isOfWholeRun: true,
  width: "minmax(156px, 1fr)",
  order: { text: ({ findings }) => findings.join() },
  cell: ({ findings }) =>
    h(
      "span",
      { title: findings.map(findingName).join(", ") },
      ...findings.slice(0, 1).map(findingTag),
      findings.length > 1 && h("small", {}, `+${findings.length - 1}`),
    ),
};

export const WASTED = column("Wasted", "Held for nothing, on average over the run", (m) => m.wasted, bytes);
export const LIVE = timed("Live", "Allocated and not freed", (m) => m.live, bytes);
export const PEAK = timed("Peak", "The most that was live at once", (m) => m.peak, bytes);
export const STALE = column("Stale", "Live, and long untouched", (m) => m.stale, bytes);
export const UNREACHABLE = {
  ...column("Unreachable", "Live, with no pointer to it", (m) => m.unreachable, bytes),
  width: "108px",
};
export const ALLOCATED = timed("Allocated", "In all, freed or not", (m) => m.allocated, bytes);
export const CHUNKS = { ...column("Chunks", "Allocations in all", (m) => m.chunks, count), width: "96px" };

export const SCORES = [
  column("Lifetime", "Low when chunks are churned in bursts", (m) => m.lifetimeScore, score),
  {
    ...column("Usage", "The share of bytes that are both written and read", (m) => m.usageScore, score),
    cell: (m: Measures) => h("span", {}, m.usageAtMost && m.usageScore > 0 && "≤ ", figure(m.usageScore, score)),
  },
  column("Useful life", "The share of a life from first to last access", (m) => m.usefulLifetimeScore, score),
];
