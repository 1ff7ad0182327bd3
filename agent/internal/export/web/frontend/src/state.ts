// What the user has chosen. It lives in the address, so a reload or a shared link keeps it.

const INITIAL = {
  view: "overview",
  search: "",
  finding: "",
  type: "",
  lifetime: "",
  // The time filter is off while both are 0.
  from: 0,
  to: 0,
  metric: "",
  rootedAt: "caller",
  // A column's name, after a minus sign for the largest first. Empty is worst first.
  siteOrder: "",
  typeOrder: "",
  site: "",
};

export type State = typeof INITIAL;

export const NO_FILTER = { search: "", finding: "", type: "", lifetime: "", from: 0, to: 0 };

function fromAddress(): State {
  const fields = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(INITIAL).map(([key, initial]) => {
    const text = fields.get(key);
    if (text === null) return [key, initial];
    if (typeof initial === "string") return [key, text];
    return [key, Number.isFinite(Number(text)) ? Number(text) : initial];
  });
  return Object.fromEntries(entries);
}

export const state: State = fromAddress();

let listener = (_changed: Set<string>): void => {};

export function onChange(listen: typeof listener): void {
  listener = listen;
}

function apply(change: Partial<State>): void {
  const changed = Object.keys(change).filter((key) => change[key as keyof State] !== state[key as keyof State]);
  Object.assign(state, change);
  if (changed.length > 0) listener(new Set(changed));
}

export function update(change: Partial<State>): void {
  const leavesView = change.view !== undefined && change.view !== state.view;
  const chosen = Object.entries({ ...state, ...change }).filter(
    ([key, value]) => value !== INITIAL[key as keyof State],
  );
  const address = `#${new URLSearchParams(chosen.map(([key, value]) => [key, String(value)]))}`;
  history[leavesView ? "pushState" : "replaceState"](null, "", address);
  apply(change);
}

addEventListener("popstate", () => apply(fromAddress()));
