// The keys that work all over the page.
import { toggleTheme } from "./header";
import { showHelp } from "./help";
import { openView, searchBox } from "./navigation";
import { NO_FILTER, state, update } from "./state";
import { VIEWS } from "./views";

// Charts are drawn in a microtask, so this queues behind them.
function focusView(): void {
  queueMicrotask(() => {
    document.querySelector<HTMLElement>("#table, #flame-focus, .site-list button")?.focus({ preventScroll: true });
  });
}

function leaveSearch(): void {
  update({ search: searchBox.value });
  searchBox.blur();
  focusView();
}

function actionFor({ key, target }: KeyboardEvent): (() => void) | undefined {
  if (target === searchBox && (key === "Enter" || (key === "Escape" && searchBox.value === ""))) return leaveSearch;
  if (target instanceof HTMLInputElement) return undefined;
  const view = VIEWS[Number(key) - 1];
  if (view) {
    return () => {
      openView(view.id);
      focusView();
    };
  }
  const actions: Record<string, () => void> = {
    "/": () => searchBox.focus(),
    "?": showHelp,
    r: () => document.getElementById("refresh")?.click(),
    t: toggleTheme,
    Escape: () => update(state.site ? { site: "" } : NO_FILTER),
  };
  return actions[key];
}

export function onKey(event: KeyboardEvent): void {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
}
