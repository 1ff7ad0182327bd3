// Applies the search, the chosen finding, type and lifetime class, and the time filter.
import type { Frame, Profile, Site } from "./profile";
import { type Span, within } from "./series";
import { state } from "./state";

// What a view shows.
export interface Selection {
  profile: Profile;
  // Before the time filter.
  matching: Site[];
  // With a span, these are the sites that held or allocated memory in it. Their live bytes are as of
  // its end, and their peak and allocated bytes are from within it.
  sites: Site[];
  span: Span | undefined;
  filtered: boolean;
}

// Widens the chosen span to whole steps, since no timeline is finer.
export function chosenSpan({ about }: Profile): Span | undefined {
  const from = Math.max(0, Math.floor(state.from / about.step_ns) * about.step_ns);
  const to = Math.min(about.duration_ns, Math.ceil(state.to / about.step_ns) * about.step_ns);
  return from < to && to - from < about.duration_ns ? { from, to } : undefined;
}

function withWord(profile: Profile, sites: Site[], word: string): Site[] {
  const has = (text: string): boolean => text.toLowerCase().includes(word);
  const frames = new Set<Frame>(
    profile.frames.filter((frame) =>
      has(`${frame.name} ${frame.module} ${frame.file && `${frame.file}:${frame.line}`}`),
    ),
  );
  return sites.filter((site) => has(site.type) || site.stack.some((frame) => frames.has(frame)));
}

export function select(profile: Profile): Selection {
  let matching = profile.sites;
  if (state.finding) matching = matching.filter((site) => site.findings.includes(state.finding));
  if (state.type) matching = matching.filter((site) => site.type === state.type);
  if (state.lifetime) matching = matching.filter((site) => site.lifetime === state.lifetime);
  for (const word of state.search.toLowerCase().match(/\S+/g) ?? []) matching = withWord(profile, matching, word);

  const span = chosenSpan(profile);
  const sites = span
    ? matching.flatMap((site) => {
        const figures = within(profile.timelineOf(site), span);
        const isAbsent = figures.peak === 0 && !(figures.allocated > 0);
        return isAbsent ? [] : { ...site, ...figures };
      })
    : matching;
  return { profile, matching, sites, span, filtered: sites !== profile.sites };
}
