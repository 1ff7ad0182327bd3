// A site's chunks, each drawn with its lifetime and its active span.
import { type Child, h, keepingFocus, put, styled } from "./dom";
import { bytes, count, duration, known, NOT_KNOWN } from "./format";
import type { Chunk, Profile, Site } from "./profile";
import type { Span } from "./series";
import { hideTooltip, showTooltip } from "./tooltip";
import { choices, facts, figure, plainTable, remark } from "./widgets";

// On a shared axis, a life under this share of it is too thin to show its active span.
const THIN_SHARE = 0.03;

const life = (chunk: Chunk): number => chunk.ended - chunk.born;

const active = (chunk: Chunk): Child =>
  chunk.accessed === 0 ? "never" : figure(chunk.lastAccess - chunk.firstAccess, duration);

const answer = (seen: number): string => (known(seen) ? (seen ? "yes" : "no") : NOT_KNOWN);

function describe(chunk: Chunk): HTMLElement {
  const access = (at: number): string => (chunk.accessed === 0 ? "never" : duration(at));
  return facts(
    ["Size", bytes(chunk.bytes)],
    ["Touched", bytes(chunk.touched)],
    ["Allocated at", duration(chunk.born)],
    ["First access after", access(chunk.firstAccess - chunk.born)],
    ["Idle after the last", access(chunk.ended - chunk.lastAccess)],
    ["Freed at", chunk.freed ? duration(chunk.ended) : "not freed"],
    ["Reads", known(chunk.reads) ? count(chunk.reads) : answer(chunk.read)],
    ["Writes", known(chunk.writes) ? count(chunk.writes) : answer(chunk.written)],
    ["Several threads", answer(chunk.shared)],
    ["Stands for", `${count(chunk.weight)} of the site's chunks`],
  );
}

function track(chunk: Chunk, axis: Span): HTMLElement {
  const share = (time: number): string => `${(100 * time) / (axis.to - axis.from || 1)}%`;
  const part = (name: string, from: number, to: number): HTMLElement =>
    styled(h("i", { class: name }), { left: share(from - axis.from), width: share(to - from) });
  const isTimed = known(chunk.firstAccess);
  const element = h(
    "span",
    { class: "track" },
    part(isTimed || chunk.accessed === 0 ? "idle" : "untimed", chunk.born, chunk.ended),
    isTimed && part("active", chunk.firstAccess, chunk.lastAccess),
  );
  element.addEventListener("mousemove", (event) => showTooltip(event, describe(chunk)));
  element.addEventListener("mouseleave", hideTooltip);
  return element;
}

export function chunkChart(profile: Profile, site: Site, span: Span | undefined): Child[] {
  const kept = profile.chunksOf(site);
  const chunks = kept.filter(({ born, ended }) => !span || (born <= span.to && ended >= span.from));
  if (chunks.length === 0) {
    return [
      remark(
        kept.length > 0 ? "No recorded chunk was live in the chosen span." : "No chunk of this site was recorded.",
      ),
    ];
  }
  const shared = {
    from: Math.min(...chunks.map(({ born }) => born)),
    to: Math.max(...chunks.map(({ ended }) => ended)),
  };
  const holder = h("div", { class: "chunks" });
  const draw = (axis: string): void => {
    const rows = chunks.map((chunk) => [
      bytes(chunk.bytes),
      track(chunk, axis === "shared" ? shared : { from: chunk.born, to: chunk.ended }),
      `${chunk.freed ? "" : "≥ "}${duration(life(chunk))}`,
      active(chunk),
    ]);
    const axes: [string, string][] = [
      ["shared", `${duration(shared.from)} to ${duration(shared.to)}`],
      ["own", "Each life in full"],
    ];
    const keys = ["active", "idle", "untimed"].map((name) =>
      h("span", { class: `key ${name}` }, name === "untimed" ? NOT_KNOWN : name),
    );
    put(
      holder,
      h(
        "div",
        { class: "toolbar" },
        choices("axis", axes, axis, (chosen) => keepingFocus(() => draw(chosen))),
        h("p", { class: "legend" }, ...keys),
      ),
      plainTable(["Size", "", "Lifetime", "Active"], rows),
    );
  };
  const thin = chunks.filter((chunk) => life(chunk) < THIN_SHARE * (shared.to - shared.from));
  draw(2 * thin.length > chunks.length ? "own" : "shared");
  const isSample = chunks.length < site.chunks;
  return [isSample && remark(`${count(chunks.length)} of its ${count(site.chunks)}, oldest first.`), holder];
}
