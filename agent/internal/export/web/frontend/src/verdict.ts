// The one sentence that says what is most wrong with a profile.
import { bytes, count, known, percent, plural, rate } from "./format";
import { isFault, siteName } from "./names";
import { type Profile, type Site, total } from "./profile";
import type { Level } from "./severity";
import { holeShare } from "./views/fragmentation";
import { leaksAmong } from "./views/leaks";

// Waste or holes make the headline from this share and size on.
const NOTABLE_SHARE = 0.25;
const NOTABLE_BYTES = 1 << 20;

export interface Verdict {
  level: Level;
  headline: string;
  detail: string;
  view?: string; // that tells more
}

export const hasFault = (site: Site): boolean => site.findings.some(isFault);

function leakVerdict({ sites, totals }: Profile): Verdict | undefined {
  const leaks = leaksAmong(sites.filter((site) => site.leaking));
  const [worst] = leaks;
  if (worst) {
    const growth = total(leaks, (site) => site.growth);
    const pace = growth > 0 ? `growing by ${rate(growth)}` : "no longer growing";
    return {
      level: "leak",
      headline: leaks.length === 1 ? `${siteName(worst)} is leaking` : `${count(leaks.length)} sites are leaking`,
      detail: `${bytes(total(leaks, (site) => site.live))} held, ${pace}.${leaks.length > 1 ? ` The worst is ${siteName(worst)}.` : ""}`,
      view: "leaks",
    };
  }
  if (!(totals.unreachable >= NOTABLE_BYTES)) return undefined;
  const detail = "Nothing points to it, so the program can never free it.";
  return { level: "leak", headline: `${bytes(totals.unreachable)} is unreachable`, detail, view: "leaks" };
}

const HEADLINES = new Map<string, [Level, string]>([
  ["growing", ["high", "Memory is growing"]],
  ["spiking", ["medium", "Memory is spiking"]],
  ["tight", ["medium", "Memory is tight"]],
  ["steady", ["low", "Healthy: memory is steady"]],
  ["unknown", ["unknown", "The verdict is not known yet"]],
]);

// It is the one that `oakum why` gives. A file that a program wrote has none, and is judged by its sites.
export function verdictOn(profile: Profile): Verdict {
  const given = profile.about.verdict;
  if (!given) return verdictOnSites(profile);
  const detail = `${given.reason} ${given.next_step}`;
  if (given.verdict === "leaking") {
    const headline = `${given.worst_site?.split(" < ")[0] || "A site"} is leaking`;
    return { level: "leak", headline, detail, ...(profile.totals.leaking && { view: "leaks" }) };
  }
  const [level, headline] = HEADLINES.get(given.verdict) ?? ["unknown", given.verdict];
  return { level, headline, detail };
}

function verdictOnSites(profile: Profile): Verdict {
  const { about, totals, sites } = profile;
  const leak = leakVerdict(profile);
  if (leak) return leak;

  const leaks = about.heap ? "No site is leaking." : "Leaks are not known from this profile.";
  const holes = about.heap && holeShare(about.heap) >= NOTABLE_SHARE ? about.heap.fragmentation_bytes : 0;
  const waste = totals.wasted / totals.held >= NOTABLE_SHARE ? totals.wasted : 0;
  if (holes >= NOTABLE_BYTES && holes > waste) {
    const detail = `That is in free slots among ${bytes(totals.live)} of live objects. ${leaks}`;
    return { level: "high", headline: `${bytes(holes)} is lost to fragmentation`, detail, view: "fragmentation" };
  }
  if (waste >= NOTABLE_BYTES) {
    const detail = `That is ${percent(waste / totals.held)} of the ${bytes(totals.held)} held on average. ${leaks}`;
    return { level: "high", headline: `${bytes(waste)} is held for nothing`, detail, view: "flame" };
  }
  const faults = sites.filter(hasFault).length;
  if (faults > 0) {
    const detail = `${known(totals.wasted) ? `On average ${bytes(totals.wasted)} is wasted. ` : ""}${leaks}`;
    return { level: "medium", headline: `${plural(faults, "site")} could use memory better`, detail, view: "sites" };
  }
  if (!known(totals.wasted)) {
    return { level: "unknown", headline: leaks.slice(0, -1), detail: "How well memory is used is not known." };
  }
  return { level: "low", headline: "Nothing stands out", detail: `No site has a fault. ${leaks}` };
}
