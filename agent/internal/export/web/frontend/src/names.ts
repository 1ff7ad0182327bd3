// What the page calls frames, sites, findings and lifetime classes.
import type { About, Frame, Site } from "./profile";

export const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

const LONGEST_NAME = 40;

// Drops a C++ function's result, parameters and template arguments, which can fill the screen.
export function shortName(name: string): string {
  // The names of other languages are short already.
  if (/\.\(|^[^(:]*$/.test(name)) return name;
  let short = "";
  let depth = 0;
  for (const token of name.replace(/\(anonymous namespace\)::|\[abi:\w+\]/g, "").match(/operator(\(\)|[-<>=]+)|./gu) ??
    []) {
    if (token === "<" && short === "") return name; // a Rust impl
    if (token === "<" || token === "(") {
      if (depth++ === 0 && token === "<") short += "<…>";
    } else if (depth > 0 && (token === ">" || token === ")")) depth--;
    else if (depth === 0) short += token;
  }
  short = short.replace(/ const$/, "");
  // Only a template's name has its result before it.
  const hasResult = short.endsWith("<…>") && !short.includes("operator");
  const scopes = ((hasResult ? short.slice(short.lastIndexOf(" ") + 1) : short) || name).split("::");
  // The method says most, and comes last.
  const all = scopes.length;
  while (scopes.length > 1 && scopes.join("::").length > LONGEST_NAME) scopes.shift();
  return `${scopes.length < all ? "…::" : ""}${scopes.join("::")}`;
}

export function place(frame: Frame): string {
  if (frame.file) return `${frame.file}:${frame.line}`;
  return frame.module && `${frame.module}+${frame.offset}`;
}

// The file and its directory are enough to know it by.
export const shortPlace = (frame: Frame): string => place(frame).split("/").slice(-2).join("/");

export function siteName(site: Site): string {
  const frame = site.stack[site.ownDepth];
  return frame ? shortName(frame.name) : "unknown stack";
}

// Such as "cache.c:12 ← handle ← main".
export function siteContext(site: Site): string {
  const [own, ...callers] = site.own;
  const where = own ? baseName(place(own)) : "";
  return [where, ...callers.map((frame) => shortName(frame.name))].join(" ← ").trim();
}

export const programName = (about: About): string => about.target || about.command || "unnamed program";

export const FINDINGS = new Map([
  ["unused", "unused"],
  ["write_only", "write-only"],
  ["read_only", "read-only"],
  ["early_allocation", "early allocation"],
  ["late_free", "late free"],
  ["partly_used", "partly used"],
  ["growing_realloc", "growing realloc"],
  ["short_lived", "short-lived"],
  ["top_by_size", "top by size"],
  ["top_by_count", "top by count"],
]);

export const findingName = (kind: string): string => FINDINGS.get(kind) ?? kind;

export const isFault = (kind: string): boolean => !kind.startsWith("top_by_");

export const LIFETIMES = new Map([
  ["ten_milliseconds", "under 10ms"],
  ["hundred_milliseconds", "under 100ms"],
  ["one_second", "under 1s"],
  ["ten_seconds", "under 10s"],
  ["hundred_seconds", "under 1m40s"],
  ["thousand_seconds", "under 16m40s"],
  ["longer", "longer"],
  ["immortal", "immortal"],
  ["unknown", "not known"],
]);

export const lifetimeName = (lifetime: string): string => LIFETIMES.get(lifetime) ?? lifetime;
