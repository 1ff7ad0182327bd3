// The top of the page: what the profile is of, and what can be done with it.
import { button, type Child, h } from "./dom";
import { duration } from "./format";
import { showHelp } from "./help";
import { programName } from "./names";
import type { About } from "./profile";
import { origin } from "./source";

const SOURCES: Record<string, string> = {
  exact: "every access",
  sampled: "sampled accesses",
  none: "no accesses watched",
};

export function toggleTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

export function subjectFacts(about: About): string {
  const taken = about.taken.replace("T", " ").replace(/(\.\d+)?Z$/, " UTC");
  const facts = [
    about.target && about.command,
    about.processes > 1 ? `${about.processes} processes` : about.pid > 0 && `pid ${about.pid}`,
    `${duration(about.duration_ns)} up to ${about.at_exit ? "its exit at " : ""}${taken}`,
    SOURCES[about.source],
  ];
  return facts.filter(Boolean).join(" · ");
}

export function header(about: About, refresh: () => void): Child[] {
  const fileName = `oakum-${programName(about).slice(0, 60)}-${about.taken.slice(0, 19)}`.replace(/[^\w-]+/g, "-");
  return [
    h("span", { class: "brand" }, "oakum"),
    h("div", { class: "subject" }, h("h1", {}, programName(about)), h("p", {}, subjectFacts(about))),
    h(
      "div",
      { class: "actions" },
      origin === "live" && button({ id: "refresh", title: "Read the target again (r)" }, refresh, "Refresh"),
      origin !== "saved" &&
        h("a", { id: "save", class: "button", href: "saved", download: `${fileName}.html` }, "Save as HTML"),
      button({ id: "theme", "aria-label": "Light or dark", title: "Light or dark (t)" }, toggleTheme, "◐"),
      button({ id: "help", "aria-label": "Help", title: "Help (?)" }, showHelp, "?"),
    ),
  ];
}
