// The heap's timeline, with the controls of the time filter.
import { button, h } from "./dom";
import type { Selection } from "./filter";
import { timeUnit } from "./format";
import { type Span, sumOf } from "./series";
import { update } from "./state";
import { type Series, timelineChart } from "./timeline";
import { remark } from "./widgets";

const HEIGHT = 92;

const choose = (span: Span | undefined): void => update(span ?? { from: 0, to: 0 });

function spanFields(span: Span, run: number): HTMLElement {
  const [unitName, unit] = timeUnit(run);
  const field = (end: keyof Span): HTMLElement => {
    const value = Number((span[end] / unit).toPrecision(4));
    const input = h("input", { id: `time-${end}`, inputmode: "decimal", autocomplete: "off", value });
    input.addEventListener("change", () => {
      const typed = { ...span, [end]: Math.round(Number(input.value.replace(",", ".")) * unit) };
      const isValid = typed.from >= 0 && typed.from < Math.min(typed.to, run);
      input.setCustomValidity(
        isValid ? "" : `Give a number of ${unitName} within the run, with the start before the end.`,
      );
      if (input.reportValidity()) choose(typed);
    });
    return h("label", {}, end, input);
  };
  return h("div", { class: "span-fields" }, field("from"), field("to"), unitName);
}

export function timeFilter({ profile, matching, span }: Selection): HTMLElement | undefined {
  const { duration_ns: run, step_ns: step } = profile.about;
  if (profile.timeline.length === 0 || run === 0 || profile.sites.length === 0) return undefined;
  const series: Series[] = [{ name: "Whole heap", kind: "whole", points: profile.timeline }];
  if (matching !== profile.sites) {
    series.push({ name: "Matching sites", kind: "part", points: sumOf(matching.map(profile.timelineOf), step, run) });
  }
  const keys = series.map(({ name, kind }) => h("span", { class: `key ${kind}` }, name));
  return h(
    "section",
    { class: "card time-filter" },
    h(
      "div",
      { class: "toolbar" },
      h("h2", {}, "Live bytes"),
      h("p", { class: "legend" }, ...(series.length > 1 ? keys : [])),
      span
        ? button({ id: "whole-run" }, () => choose(undefined), "Whole run")
        : h("span", { class: "remark hint" }, "Drag to filter by time"),
      spanFields(span ?? { from: 0, to: run }, run),
    ),
    timelineChart({ series, run, height: HEIGHT, span, choose }),
    span &&
      remark(
        "Sites that held or allocated memory in this span. Live bytes are as of its end; peak and allocated bytes are from within it. Other figures are marked as being for the whole run.",
      ),
  );
}
