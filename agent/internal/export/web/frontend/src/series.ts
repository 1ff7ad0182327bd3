// Questions about a timeline.
import type { Point } from "./profile";

export interface Span {
  from: number;
  to: number;
}

// One kind of timeline records every allocation. The other is the allocator's history of live bytes,
// which says nothing of the time before its first point.
export const recordsAllocations = (points: Point[]): boolean => points.some((point) => point.allocated > 0);

export function liveAt(points: Point[], at: number): number {
  return points.findLast((point) => point.at <= at)?.live ?? (recordsAllocations(points) ? 0 : Number.NaN);
}

export const nearest = (points: Point[], at: number): number =>
  points.reduce((best, point) => (Math.abs(point.at - at) < Math.abs(best - at) ? point.at : best), Infinity);

export function within(points: Point[], { from, to }: Span): { live: number; peak: number; allocated: number } {
  const live = liveAt(points, to);
  let peak = liveAt(points, from) || 0;
  let allocated = recordsAllocations(points) ? 0 : Number.NaN;
  for (const point of points) {
    if (point.at <= from || point.at > to) continue;
    peak = Math.max(peak, point.live);
    allocated += point.allocated;
  }
  return { live, peak: Number.isNaN(live) ? live : peak, allocated };
}

// The sum of timelines, at the end of each step.
export function sumOf(timelines: Point[][], step: number, duration: number): Point[] {
  const changes = new Float64Array(Math.ceil(duration / step) + 1);
  let first = changes.length;
  for (const points of timelines) {
    let before = 0;
    for (const point of points) {
      const index = Math.min(Math.ceil(point.at / step), changes.length - 1);
      changes[index] = (changes[index] as number) + point.live - before;
      before = point.live;
      first = Math.min(first, index);
    }
  }
  let live = 0;
  return Array.from(changes, (change, index) => {
    live += change;
    return { at: Math.min(index * step, duration), live, allocated: 0 };
  }).slice(first);
}
