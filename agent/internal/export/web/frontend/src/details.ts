// The panel about one site. Its figures are for the whole run, whatever the filters.
import { chunkChart } from "./chunks";
import { button, type Child, h } from "./dom";
import { bytes, count, known } from "./format";
import { subjectFacts } from "./header";
import { lifetimeName, place, programName, shortName, shortPlace, siteContext, siteName } from "./names";
import type { Profile, Site } from "./profile";
import { scoreMeters } from "./scores";
import type { Span } from "./series";
import { severityMark } from "./severity";
import { isLeak, leakSentence } from "./site-list";
import { update } from "./state";
import { timelineChart } from "./timeline";
import { figure, findingTag, remark } from "./widgets";

const CHART_HEIGHT = 80;

const section = (title: string, ...children: Child[]): HTMLElement => h("section", {}, h("h3", {}, title), ...children);

function advice(profile: Profile, site: Site): Child {
  const items = profile.adviceOn(site).map(({ kind, sentence }) => h("li", {}, kind && findingTag(kind), sentence));
  if (isLeak(site))
    items.unshift(h("li", {}, h("span", { class: "tag leak" }, "leak"), leakSentence(site, profile.about)));
  if (items.length > 0) return h("ul", { class: "findings" }, ...items);
  return remark(
    known(site.severity) ? "There is no finding for this site." : "How this site uses its memory is not known.",
  );
}

function figures(site: Site): HTMLElement {
  const entries: [string, Child][] = [
    ["Live", figure(site.live, bytes)],
    ["Peak", figure(site.peak, bytes)],
    ["Wasted", figure(site.wasted, bytes)],
    ["Stale", figure(site.stale, bytes)],
    ["Unreachable", figure(site.unreachable, bytes)],
    ["Allocated", figure(site.allocated, bytes)],
    ["Chunks", figure(site.chunks, count)],
    ["Chunks watched", count(site.samples)],
    ["Lifetime class", site.lifetime === "unknown" ? figure(NaN, count) : lifetimeName(site.lifetime)],
  ];
  return h(
    "dl",
    { class: "figures" },
    ...entries.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

function stack(site: Site): HTMLElement {
  const frames = site.stack.map((frame, depth) =>
    h(
      "li",
      { class: depth < site.ownDepth ? "library" : depth === site.ownDepth && "own" },
      h("code", { title: frame.name }, shortName(frame.name)),
      h("small", { title: place(frame) }, frame.inlined && "inlined, ", shortPlace(frame)),
    ),
  );
  return h("ol", { class: "frames" }, ...frames);
}

// A reader of the ticket has not seen the page.
function ticketText(profile: Profile, site: Site): string[] {
  const { about } = profile;
  const sizes = Object.entries({ live: site.live, "at its peak": site.peak, stale: site.stale, wasted: site.wasted })
    .filter(([, value]) => known(value))
    .map(([name, value]) => `${bytes(value)} ${name}`);
  return [
    `oakum: ${programName(about)} (${subjectFacts(about)})`,
    about.verdict ? `Verdict: ${about.verdict.verdict}. ${about.verdict.reason}` : "",
    `Site: ${siteName(site)}, ${siteContext(site)}: ${sizes.join(", ")}.`,
    isLeak(site) ? leakSentence(site, about) : "",
    ...profile.adviceOn(site).map(({ sentence }) => sentence),
    "Stack, innermost first; > marks the program's own line:",
    ...site.stack.map(
      (frame, depth) => `  ${depth === site.ownDepth ? ">" : " "} ${shortName(frame.name)}  ${place(frame)}`,
    ),
  ];
}

function copyButton(profile: Profile, site: Site): HTMLElement {
  const lines = ticketText(profile, site);
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(`${lines.filter(Boolean).join("\n")}\n`);
      element.textContent = "Copied";
    } catch {
      element.textContent = "The browser refused";
    }
  };
  const element = button({ id: "copy", title: "Copy the findings and the stack as text" }, copy, "Copy");
  return element;
}

export function siteDetails(profile: Profile, site: Site, span: Span | undefined): Child[] {
  const points = profile.timelineOf(site);
  const run = profile.about.duration_ns;
  const series = [{ name: "Live", kind: "part" as const, points }];
  return [
    h(
      "header",
      {},
      h(
        "div",
        {},
        h("h2", {}, siteName(site)),
        h("p", { class: "legend" }, severityMark(site), site.type && h("code", {}, site.type)),
      ),
      copyButton(profile, site),
      button({ id: "close", "aria-label": "Close", title: "Close (Esc)" }, () => update({ site: "" }), "×"),
    ),
    span && remark("These figures are for the whole run. Only the chunks follow the time filter."),
    advice(profile, site),
    figures(site),
    run > 0 && points.some(({ live }) => live > 0) && timelineChart({ series, run, height: CHART_HEIGHT, span }),
    section("Stack, innermost first", stack(site)),
    section("Scores", scoreMeters(site)),
    section("Chunks", ...chunkChart(profile, site, span)),
  ];
}
