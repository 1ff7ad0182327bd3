// A usage profile, as agent/internal/report/usage defines it. NaN is a figure that the source cannot tell.
// Times are nanoseconds from the start of the recording.

// In the shape of usage.About's JSON.
export interface About {
  source: string;
  command: string;
  pid: number;
  processes: number;
  target?: string;
  taken: string;
  duration_ns: number;
  step_ns: number;
  at_exit: boolean;
  resolution: { time_ns: number; range_bytes: number; sample_period_bytes: number };
  heap?: Heap;
  verdict?: { verdict: string; reason: string; next_step: string; worst_site?: string };
  notes: string[];
}

export interface Heap {
  live_bytes: number;
  footprint_bytes: number;
  fragmentation_bytes: number;
  spilled_bytes: number;
  compaction_saved_bytes: number;
  memory_target_bytes: number;
  cgroup_limit_bytes: number;
  visible_ratio?: number;
  scan_age_seconds?: number;
  size_classes: SizeClass[] | null;
  lifetime_classes: { class: string; live_bytes: number }[] | null;
}

export interface SizeClass {
  slot_bytes: number;
  live_bytes: number;
  fragmentation_bytes: number;
}

export interface Measures {
  samples: number;
  chunks: number;
  allocated: number;
  live: number;
  peak: number;
  stale: number;
  unreachable: number;
  held: number;
  wasted: number;
  growth: number;
  lifetimeScore: number;
  usageScore: number;
  usefulLifetimeScore: number;
  severity: number;
  usageAtMost: boolean;
  leaking: boolean;
  findings: string[];
}

export interface Frame {
  name: string; // the function, or else where its code is
  file: string;
  line: number;
  module: string;
  offset: string;
  inlined: boolean;
  hash: number;
}

export interface Site extends Measures {
  index: number;
  id: string; // made from its stack, so it outlasts a change of rank
  stack: Frame[]; // innermost first
  own: Frame[]; // the user's own frames in it
  ownDepth: number; // of the first of those
  type: string;
  lifetime: string;
  detailsAt: number; // where the data has the rest
}

export interface Point {
  at: number;
  live: number; // until the next point
  allocated: number; // since the point before
}

export interface Chunk {
  bytes: number;
  weight: number;
  born: number;
  ended: number;
  freed: boolean;
  // These four are 1, 0 or NaN.
  accessed: number;
  read: number;
  written: number;
  shared: number;
  firstAccess: number;
  lastAccess: number;
  touched: number;
  reads: number;
  writes: number;
}

export interface Advice {
  kind: string; // empty for waste that is no finding
  bytes: number;
  sentence: string;
}

export interface Profile {
  about: About;
  totals: Measures;
  timeline: Point[];
  frames: Frame[];
  sites: Site[]; // worst first
  types: Map<string, Measures>;
  timelineOf(site: Site): Point[];
  adviceOn(site: Site): Advice[];
  chunksOf(site: Site): Chunk[];
}

export function total<T>(items: T[], figure: (item: T) => number): number {
  let sum = Number.NaN;
  for (const item of items) {
    const value = figure(item);
    if (!Number.isNaN(value)) sum = (sum || 0) + value;
  }
  return sum;
}

export function groupBy<T, Key>(items: T[], keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
