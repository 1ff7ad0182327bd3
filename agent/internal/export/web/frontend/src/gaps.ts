// Why a profile may not know something, and how to get one that does.
import type { Profile } from "./profile";
import { empty } from "./widgets";

export const NEEDS_ALLOCATOR = "Start the program with `oakum run`, and open it with `oakum ui PID`.";

export const GAPS = {
  live: "This profile has no record of that time.",
  allocated: "This profile does not say when memory was allocated.",
  stale: "That needs the allocator, and memory that is older than the stale time.",
  unreachable: "That takes a scan: run `oakum leaks --prove` on the process, and look again.",
  wasted:
    "No access has been timed. Let the program run longer, with no `OAKUM_USAGE=false`, or build it with `oakum cflags`.",
};

export function noSites({ about }: Profile): HTMLElement {
  return empty(
    "No allocation site was recorded",
    about.source === "exact"
      ? "The program allocated nothing that was seen. Check that it was compiled and linked with the flags from `oakum cflags`."
      : "Sites appear once the heap has grown by a few MiB. Put the program under load, and look again.",
  );
}
