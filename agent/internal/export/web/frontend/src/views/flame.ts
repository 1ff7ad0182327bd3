import { type Call, fold, judge } from "../call-tree";
import { type Child, h, keepingFocus, onWidth, put } from "../dom";
import type { Selection } from "../filter";
import { drawFlameGraph } from "../flame-graph";
import { bytes, count, known, percent } from "../format";
import { GAPS } from "../gaps";
import { shortName } from "../names";
import { type Site, total } from "../profile";
import { levelOf, severityLegend, severityMark } from "../severity";
import { siteList, WHOLE_RUN } from "../site-list";
import { state, update } from "../state";
import { hideTooltip } from "../tooltip";
import { card, choices, empty, facts, remark } from "../widgets";

const LEAST_PIXELS = 4;
const MOST_LISTED = 5;

const METRICS = { live: "Live", stale: "Stale", unreachable: "Unreachable", wasted: "Wasted", allocated: "Allocated" };
type Metric = keyof typeof METRICS;

// It outlasts a change of metric, a filter and a refresh, for as long as there is such a call.
let focus: string[] = [];

function chosenMetric({ profile, span }: Selection): Metric {
  if (Object.hasOwn(METRICS, state.metric)) return state.metric as Metric;
  const { leaking, wasted } = profile.totals;
  return wasted > 0 && !leaking && !span ? "wasted" : "live";
}

function graph({ profile, sites }: Selection, metric: Metric, whole: number): Child[] {
  const holder = h("div", { class: "flame" });
  const below = h("div");
  const bytesOf = (site: Site): number => site[metric];
  const list = (title: string, listed: Site[]): void => {
    const largest = [...listed].sort((a, b) => bytesOf(b) - bytesOf(a));
    const stakeOf = (site: Site) => ({ amount: bytes(bytesOf(site)), meaning: metric });
    put(below, card(title, ...siteList(profile, largest, MOST_LISTED, stakeOf)));
  };
  const describe = (call: Call): Child[] => [
    h("code", {}, call.fullName),
    facts(
      [METRICS[metric], `${bytes(call.value)} (${percent(call.value / whole)})`],
      ["Sites", count(call.sites.length)],
      ["Severity", severityMark(judge(call, bytesOf))],
    ),
  ];
  const activate = (call: Call): void => {
    hideTooltip();
    const [only] = call.sites;
    if (call.isRest) list(`The largest sites in ${call.name}`, call.sites);
    else if (only && call.sites.length === 1 && call.path.length >= focus.length) update({ site: only.id });
    else {
      focus = call.path;
      draw(holder.clientWidth);
      document.getElementById("flame-focus")?.focus({ preventScroll: true });
    }
  };
  const draw = (width: number): void => {
    const folding = { bytesOf, fromAllocator: state.rootedAt === "allocator", leastShare: LEAST_PIXELS / width };
    let root = fold(sites, { ...folding, focus });
    if (root.sites.length === 0) {
      focus = [];
      root = fold(sites, { ...folding, focus });
    }
    drawFlameGraph(holder, root, width, {
      levelOf: (call) => levelOf(judge(call, bytesOf)),
      label: (call) => `${call.name}, ${bytes(call.value)}`,
      describe: (call) =>
        call.path.length < focus.length ? ["Zoom out to ", h("code", {}, call.name)] : describe(call),
      activate,
      focusDepth: focus.length,
    });
    list(`The largest sites${focus.length > 0 ? ` through ${shortName(focus.at(-1) ?? "")}` : ""}`, root.sites);
  };
  onWidth(holder, (width) => keepingFocus(() => draw(width)));
  const unknown = sites.filter((site) => !known(bytesOf(site))).length;
  return [
    h(
      "section",
      { class: "card" },
      holder,
      h("div", { class: "toolbar" }, severityLegend(), remark("Click a call to zoom in, or to open its one site.")),
      unknown > 0 && remark(`Left out, since their ${metric} bytes are not known: ${count(unknown)} of the sites.`),
    ),
    below,
  ];
}

export function flameView(selection: Selection): Child[] {
  const metric = chosenMetric(selection);
  const whole = total(selection.sites, (site) => site[metric]);
  const roots: [string, string][] = [
    ["caller", "Callers on top"],
    ["allocator", "Allocators on top"],
  ];
  const toolbar = h(
    "div",
    { class: "toolbar" },
    choices("metric", Object.entries(METRICS), metric, (chosen) => update({ metric: chosen })),
    h(
      "b",
      { id: "flame-total" },
      known(whole) && bytes(whole),
      selection.span && WHOLE_RUN.has(metric) && ", whole run",
    ),
    choices("root", roots, state.rootedAt, (rootedAt) => update({ rootedAt })),
  );
  if (!known(whole)) return [toolbar, empty(`${METRICS[metric]} bytes are not known`, GAPS[metric])];
  if (whole === 0) return [toolbar, empty(`No ${metric} bytes`, "Choose another measure, or another time.")];
  return [toolbar, ...graph(selection, metric, whole)];
}
