// Memoro's three scores, as meters.
import { h } from "./dom";
import { score } from "./format";
import type { Measures } from "./profile";
import { levelOf } from "./severity";
import { bar, figure } from "./widgets";

function meter(name: string, value: number, meaning: string, atMost = false): HTMLElement {
  return h(
    "div",
    { class: "meter", "data-level": levelOf({ leaking: false, severity: 1 - value }), "data-score": name },
    h("span", {}, name),
    h("b", {}, atMost && value > 0 && "at most ", figure(value, score)),
    bar(["level", value]),
    h("small", {}, meaning),
  );
}

export function scoreMeters(measures: Measures): HTMLElement {
  return h(
    "div",
    { class: "meters" },
    meter("Lifetime", measures.lifetimeScore, "1 is best; low when churned in bursts"),
    meter("Usage", measures.usageScore, "bytes both written and read", measures.usageAtMost),
    meter("Useful lifetime", measures.usefulLifetimeScore, "life between first and last access"),
  );
}
