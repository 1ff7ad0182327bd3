import { type Child, h } from "../dom";
import type { Selection } from "../filter";
import { bytes, count, percent } from "../format";
import { NEEDS_ALLOCATOR } from "../gaps";
import { type Heap, type SizeClass, total } from "../profile";
import { bar, card, empty, plainTable, remark, tile, tiles } from "../widgets";

const MOST_LISTED = 12;

type Spans = Pick<SizeClass, "live_bytes" | "fragmentation_bytes">;

const spanBytes = (of: Spans): number => of.live_bytes + of.fragmentation_bytes;

export const holeShare = (of: Spans): number => of.fragmentation_bytes / (spanBytes(of) || 1);

function classRows(heap: Heap): Child[][] {
  const classes = (heap.size_classes ?? [])
    .filter((entry) => spanBytes(entry) > 0)
    .sort((a, b) => b.fragmentation_bytes - a.fragmentation_bytes)
    .map((entry) => ({ ...entry, name: entry.slot_bytes > 0 ? `${count(entry.slot_bytes)} B` : "large objects" }));
  const widest = Math.max(...classes.slice(0, MOST_LISTED).map(spanBytes));
  const row = (name: string, of: Spans, picture?: Child): Child[] => [
    name,
    bytes(of.live_bytes),
    bytes(of.fragmentation_bytes),
    percent(holeShare(of)),
    picture,
  ];
  const rows = classes
    .slice(0, MOST_LISTED)
    .map((of) => row(of.name, of, bar(["live", of.live_bytes / widest], ["holes", of.fragmentation_bytes / widest])));
  const rest = classes.slice(MOST_LISTED);
  const sum = (key: keyof Spans): number => total(rest, (entry) => entry[key]);
  if (rest.length > 0) {
    rows.push(
      row(`${count(rest.length)} more`, {
        live_bytes: sum("live_bytes"),
        fragmentation_bytes: sum("fragmentation_bytes"),
      }),
    );
  }
  return rows;
}

export function fragmentationView({ profile }: Selection): Child[] {
  const { heap } = profile.about;
  if (!heap) {
    return [empty("Fragmentation is not known", `Only oakum's allocator can count its holes. ${NEEDS_ALLOCATOR}`)];
  }
  const rows = classRows(heap);
  return [
    tiles(
      tile("Fragmentation", bytes(heap.fragmentation_bytes), "free slots among live objects"),
      tile("Live", bytes(heap.live_bytes), "allocated and not freed"),
      tile("Compaction saves", bytes(heap.compaction_saved_bytes), "free slots that take no RAM"),
      tile("Spilled", bytes(heap.spilled_bytes), "live, and out of RAM"),
      tile("Footprint", bytes(heap.footprint_bytes || NaN), "the process, in RAM"),
    ),
    rows.length > 0 &&
      card(
        "Size classes, most holes first",
        h(
          "p",
          { class: "legend" },
          h("span", { class: "key live" }, "live"),
          h("span", { class: "key holes" }, "holes"),
        ),
        h("div", { class: "scroller" }, plainTable(["Slot", "Live", "Holes", "Share", ""], rows)),
        heap.compaction_saved_bytes > 0 && remark("Here, holes include what compaction saves."),
      ),
  ];
}
