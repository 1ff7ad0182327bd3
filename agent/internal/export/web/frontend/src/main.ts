// The web view of a usage profile. It depends on d3-flame-graph and d3-selection.
import { App } from "./app";
import { put } from "./dom";
import { load } from "./source";
import { empty } from "./widgets";
import "../styles/index.css";

const root = document.getElementById("app") as HTMLElement;

// A saved profile comes after this script, so that a file that was cut short can still say so.
addEventListener("DOMContentLoaded", () =>
  load().then(
    (profile) => new App(root, profile),
    (error: Error) => put(root, empty("The profile could not be read", `${error.message}.`)),
  ),
);
