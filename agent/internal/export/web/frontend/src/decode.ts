// Reads what ../../encode.go writes, in the same order.
import { baseName, place } from "./names";
import type { About, Advice, Chunk, Frame, Measures, Point, Profile, Site } from "./profile";

const SCORE_SCALE = 10_000;
const utf8 = new TextDecoder();

class Reader {
  at = 0;
  texts: string[] = [];
  private readonly view: DataView;

  constructor(private readonly data: ArrayBuffer) {
    this.view = new DataView(data);
  }

  // Shifts would cut a number to 32 bits.
  whole(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.view.getUint8(this.at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  figure(): number {
    const value = this.whole();
    return value === 0 ? Number.NaN : value - 1;
  }

  flag(): boolean {
    return this.whole() === 1;
  }

  text(): string {
    return this.texts[this.whole()] as string;
  }

  sentence(): string {
    const size = this.whole();
    this.at += size;
    return utf8.decode(new Uint8Array(this.data, this.at - size, size));
  }

  list<T>(item: (index: number) => T): T[] {
    const items = new Array<T>(this.whole());
    for (let i = 0; i < items.length; i++) items[i] = item(i);
    return items;
  }

  skip(parts: number): void {
    for (let i = 0; i < parts; i++) this.at += 4 + this.view.getUint32(this.at, true);
  }

  enter(site: Site, part: number): this {
    this.at = site.detailsAt;
    this.skip(part);
    this.at += 4;
    return this;
  }
}

// A site's skippable parts.
const TIMELINE = 0;
const ADVICE = 1;
const CHUNKS = 2;
const PARTS = 3;

function readMeasures(r: Reader): Measures {
  return {
    samples: r.whole(),
    chunks: r.figure(),
    allocated: r.figure(),
    live: r.figure(),
    peak: r.figure(),
    stale: r.figure(),
    unreachable: r.figure(),
    held: r.figure(),
    wasted: r.figure(),
    growth: r.figure(),
    lifetimeScore: r.figure() / SCORE_SCALE,
    usageScore: r.figure() / SCORE_SCALE,
    usefulLifetimeScore: r.figure() / SCORE_SCALE,
    severity: r.figure() / SCORE_SCALE,
    usageAtMost: r.flag(),
    leaking: r.flag(),
    findings: r.list(() => r.text()),
  };
}

const mix = (hash: number, next: number, factor: number): number =>
  (Math.imul(hash ^ (hash >>> 15), factor) + next) >>> 0;

function identify(stack: Frame[], taken: Set<string>): string {
  const half = (factor: number): string => stack.reduce((hash, frame) => mix(hash, frame.hash, factor), 1).toString(36);
  let id = half(16777619) + half(1540483477);
  while (taken.has(id)) id += "-";
  taken.add(id);
  return id;
}

function readFrame(r: Reader): Frame {
  const frame = {
    name: r.text(),
    file: r.text(),
    module: r.text(),
    offset: r.text(),
    line: r.whole(),
    inlined: r.flag(),
    hash: 0,
  };
  frame.name ||= frame.module ? `${baseName(frame.module)}+${frame.offset}` : frame.offset || "unnamed";
  const text = `${frame.name} ${place(frame)}`;
  for (let i = 0; i < text.length; i++) frame.hash = mix(frame.hash, text.charCodeAt(i), 31);
  return frame;
}

function readSite(r: Reader, index: number, frames: Frame[], ids: Set<string>): Site {
  const site = readMeasures(r) as Site;
  site.index = index;
  site.stack = r.list(() => frames[r.whole()] as Frame);
  site.id = identify(site.stack, ids);
  const depths = r.list(() => r.whole());
  site.own = depths.map((depth) => site.stack[depth] as Frame);
  site.ownDepth = depths[0] ?? 0;
  site.type = r.text();
  site.lifetime = r.text();
  site.detailsAt = r.at;
  r.skip(PARTS);
  return site;
}

function readTimeline(r: Reader): Point[] {
  return r.list(() => ({ at: r.whole(), live: r.whole(), allocated: r.whole() }));
}

function readAdvice(r: Reader, site: Site): Advice[] {
  const findings = r.list((i) => ({ kind: site.findings[i] as string, bytes: r.whole(), sentence: r.sentence() }));
  const sentence = r.sentence();
  if (sentence === "" || sentence === findings[0]?.sentence) return findings;
  return [{ kind: "", bytes: site.wasted, sentence }, ...findings];
}

function readChunk(r: Reader): Chunk {
  return {
    bytes: r.whole(),
    weight: r.figure(),
    born: r.whole(),
    ended: r.whole(),
    freed: r.flag(),
    accessed: r.figure(),
    read: r.figure(),
    written: r.figure(),
    shared: r.figure(),
    firstAccess: r.figure(),
    lastAccess: r.figure(),
    touched: r.figure(),
    reads: r.figure(),
    writes: r.figure(),
  };
}

export function decode(data: ArrayBuffer): Profile {
  const r = new Reader(data);
  const { texts, ...about }: About & { texts: string[] } = JSON.parse(r.sentence());
  r.texts = texts;
  const totals = readMeasures(r);
  const timeline = readTimeline(r);
  const frames = r.list(() => readFrame(r));
  const ids = new Set<string>();
  return {
    about,
    totals,
    timeline,
    frames,
    sites: r.list((index) => readSite(r, index, frames, ids)),
    types: new Map(r.list(() => [r.text(), readMeasures(r)])),
    timelineOf: (site) => readTimeline(r.enter(site, TIMELINE)),
    adviceOn: (site) => readAdvice(r.enter(site, ADVICE), site),
    chunksOf: (site) => r.enter(site, CHUNKS).list(() => readChunk(r)),
  };
}
