// Folds sites' stacks into the tree that a flame graph draws.
import { count, known } from "./format";
import { shortName } from "./names";
import { groupBy, type Site } from "./profile";

export interface Call {
  name: string; // for its label
  fullName: string;
  value: number;
  sites: Site[];
  path: string[]; // the full names from the root's child down to it
  isRest: boolean; // stands for several calls that are each too narrow to draw
  children: Call[];
}

export interface Folding {
  bytesOf: (site: Site) => number;
  fromAllocator: boolean;
  // The path of the call to zoom in on. Those above it have no other children.
  focus: string[];
  leastShare: number; // of the focus, that a call needs to be drawn
}

export function fold(all: Site[], { bytesOf, fromAllocator, focus, leastShare }: Folding): Call {
  const nameAt = ({ stack, ownDepth }: Site, depth: number): string | undefined =>
    stack[fromAllocator ? ownDepth + depth : stack.length - 1 - depth]?.name;
  const sum = (sites: Site[]): number => sites.reduce((value, site) => value + bytesOf(site), 0);
  const inFocus = all.filter((site) => bytesOf(site) > 0 && focus.every((name, i) => nameAt(site, i) === name));
  const whole = sum(inFocus);

  const call = (sites: Site[], value: number, path: string[]): Call => {
    const children: Call[] = [];
    const rest: Site[][] = [];
    for (const [name, group] of groupBy(sites, (site) => nameAt(site, path.length))) {
      if (name === undefined) continue;
      const part = sum(group);
      if (part >= whole * leastShare) children.push(call(group, part, [...path, name]));
      else rest.push(group);
    }
    children.sort((a, b) => b.value - a.value);
    const restSites = rest.flat();
    if (sum(restSites) >= whole * leastShare && rest.length > 0) {
      const name = `${count(rest.length)} smaller calls`;
      children.push({
        name,
        fullName: name,
        value: sum(restSites),
        sites: restSites,
        path,
        isRest: true,
        children: [],
      });
    }
    const fullName = path.at(-1) ?? "all";
    return { name: shortName(fullName), fullName, value, sites, path, isRest: false, children };
  };
  return call(inFocus, whole, []);
}

// A call is leaking if most of its bytes are. Its severity is its sites' mean, weighted by those bytes,
// and is known if it is for most of them.
export function judge(call: Call, bytesOf: Folding["bytesOf"]): { leaking: boolean; severity: number } {
  let leaked = 0;
  let scored = 0;
  let weighted = 0;
  for (const site of call.sites) {
    const value = bytesOf(site);
    if (site.leaking) leaked += value;
    if (!known(site.severity)) continue;
    scored += value;
    weighted += value * site.severity;
  }
  return { leaking: 2 * leaked >= call.value, severity: 2 * scored >= call.value ? weighted / scored : NaN };
}
