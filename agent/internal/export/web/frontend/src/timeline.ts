// A chart of live bytes over time.
import { h, onWidth, put, svg } from "./dom";
import { bytes, duration, timeUnit } from "./format";
import type { Point } from "./profile";
import { liveAt, nearest, recordsAllocations, type Span } from "./series";
import { hideTooltip, showTooltip } from "./tooltip";
import { facts } from "./widgets";

const TOP = 16;
const AXIS = 18;
const TICK_PIXELS = 110;
const LABEL_PIXELS = 70;
const LEAST_DRAG_PIXELS = 4;

export interface Series {
  name: string;
  kind: "whole" | "part";
  points: Point[];
}

export interface Chart {
  series: Series[];
  run: number;
  height: number;
  span: Span | undefined;
  // Called with what was dragged over, or with nothing after a click.
  choose?: (span: Span | undefined) => void;
}

function ticks(run: number, width: number): number[] {
  const least = (run * TICK_PIXELS) / width;
  const [, unit] = timeUnit(least);
  const gap = unit * ([1, 2, 5, 10, 20, 30, 60, 100, 200, 500, 1000].find((n) => n * unit >= least) ?? least / unit);
  return Array.from({ length: Math.floor((run - least / 2) / gap) + 1 }, (_, i) => i * gap);
}

function draw({ series, run, height, span, choose }: Chart, width: number): SVGElement {
  const floor = height - AXIS;
  const top = Math.max(0, ...series.flatMap(({ points }) => points.map((point) => point.live)));
  const x = (at: number): number => (at / run) * width;
  const y = (live: number): number => floor - (live / (top || 1)) * (floor - TOP);
  // The allocator's history is readings that are further apart the older they are. As steps, they
  // would make a steady leak look like jumps.
  const first = series[0]?.points ?? [];
  const readings = recordsAllocations(first) ? [] : first;
  const area = ({ kind, points }: Series): SVGElement => {
    const line = points.map(({ at, live }) => (points === readings ? `L${x(at)},${y(live)}` : `H${x(at)}V${y(live)}`));
    return svg("path", { class: kind, d: `M${x(points[0]?.at ?? run)},${floor}${line.join("")}H${width}V${floor}` });
  };
  const unread = x(readings[0]?.at ?? 0);
  const marks = ticks(run, width);
  const before = svg("rect", { class: "outside", height: floor });
  const after = svg("rect", { class: "outside", height: floor });
  const window = svg("rect", { class: "window", y: 1, height: floor - 1 });
  const shade = (shown: Span | undefined): void => {
    const [left, right] = shown ? [x(shown.from), x(shown.to)] : [0, width];
    before.setAttribute("width", String(left));
    after.setAttribute("x", String(right));
    after.setAttribute("width", String(Math.max(0, width - right)));
    window.setAttribute("x", String(left));
    window.setAttribute("width", String(shown ? right - left : 0));
  };
  shade(span);

  const chart = svg(
    "svg",
    { width, height, role: "img", "aria-label": `Live bytes over ${duration(run)}, at most ${bytes(top)}` },
    svg("path", { class: "grid", d: `M0,${TOP}H${width}M0,${floor}H${width}` }),
    svg("path", { class: "grid", d: marks.map((at) => `M${x(at)},${floor}V${height}`).join("") }),
    unread >= LABEL_PIXELS && svg("text", { class: "unread", x: unread / 2, y: floor - 8 }, "no reading"),
    ...series.map(area),
    before,
    after,
    window,
    svg("text", { y: TOP - 4 }, bytes(top)),
    ...marks.map((at) => svg("text", { x: x(at) + 4, y: height - 4 }, duration(at))),
  );

  const timeOf = (event: PointerEvent): number =>
    Math.round(run * Math.max(0, Math.min(1, (event.clientX - chart.getBoundingClientRect().left) / width)));
  let anchor: number | undefined;
  const dragged = (from: number, event: PointerEvent): Span | undefined => {
    const to = timeOf(event);
    return Math.abs(x(to - from)) < LEAST_DRAG_PIXELS
      ? undefined
      : { from: Math.min(from, to), to: Math.max(from, to) };
  };
  chart.addEventListener("pointermove", (event) => {
    if (anchor !== undefined) shade(dragged(anchor, event));
    const at = readings.length > 0 && anchor === undefined ? nearest(readings, timeOf(event)) : timeOf(event);
    const figures = series.map(({ name, points }): [string, string] => [name, bytes(liveAt(points, at))]);
    showTooltip(event, facts(["Time", duration(at)], ...figures));
  });
  chart.addEventListener("pointerleave", hideTooltip);
  if (choose) {
    chart.classList.add("draggable");
    chart.addEventListener("pointerdown", (event) => {
      anchor = timeOf(event);
      chart.setPointerCapture(event.pointerId);
    });
    chart.addEventListener("pointerup", (event) => {
      if (anchor !== undefined) choose(dragged(anchor, event));
    });
    chart.addEventListener("lostpointercapture", () => {
      anchor = undefined;
      shade(span);
    });
  }
  return chart;
}

export function timelineChart(chart: Chart): HTMLElement {
  const holder = h("div", { class: "timeline" });
  holder.style.height = `${chart.height}px`;
  onWidth(holder, (width) => put(holder, draw(chart, width)));
  return holder;
}
