// The levels that severity is coloured by.
import { h } from "./dom";
import { known, score } from "./format";
import type { Measures } from "./profile";

const MEDIUM_FROM = 0.4;
const HIGH_FROM = 0.7;

export type Level = "leak" | "high" | "medium" | "low" | "unknown";

type Judged = Pick<Measures, "leaking" | "severity">;

export function levelOf({ leaking, severity }: Judged): Level {
  if (leaking) return "leak";
  if (!known(severity)) return "unknown";
  const printed = Number(score(severity));
  if (printed >= HIGH_FROM) return "high";
  return printed >= MEDIUM_FROM ? "medium" : "low";
}

// For sorting: a leak outranks any score.
export const rank = ({ leaking, severity }: Judged): number => (leaking ? 2 : severity);

const mark = (level: Level, text: string): HTMLElement =>
  h("span", { class: "severity", "data-level": level }, h("i", { class: "swatch" }), text);

export const severityMark = (judged: Judged): HTMLElement =>
  mark(levelOf(judged), judged.leaking ? "leaking" : score(judged.severity));

export function severityLegend(): HTMLElement {
  return h(
    "p",
    { class: "legend" },
    "Severity",
    mark("low", `under ${MEDIUM_FROM}`),
    mark("medium", `under ${HIGH_FROM}`),
    mark("high", `${HIGH_FROM} or more`),
    mark("leak", "leaking"),
    mark("unknown", "not known"),
  );
}
