import { type Child, h } from "../dom";
import type { Selection } from "../filter";
import { bytes, count, percent } from "../format";
import { NEEDS_ALLOCATOR } from "../gaps";
import type { Heap, SizeClass } from "../profile";
import { bar, card, empty, plainTable, remark, tile, tiles } from "../widgets";

const spanBytes = (of: SizeClass | Heap): number => of.live_bytes + of.fragmentation_bytes;

export const holeShare = (of: SizeClass | Heap): number => of.fragmentation_bytes / (spanBytes(of) || 1);

export function fragmentationView({ profile }: Selection): Child[] {
  const { heap } = profile.about;
  if (!heap) {
    return [empty("Fragmentation is not known", `Only oakum's allocator can count its holes. ${NEEDS_ALLOCATOR}`)];
  }
  const classes = (heap.size_classes ?? [])
    .filter((entry) => spanBytes(entry) > 0)
    .sort((a, b) => b.fragmentation_bytes - a.fragmentation_bytes);
  const widest = Math.max(...classes.map(spanBytes));
  const rows = classes.map((entry) => [
    entry.slot_bytes > 0 ? `${count(entry.slot_bytes)} B` : "large objects",
    bytes(entry.live_bytes),
    bytes(entry.fragmentation_bytes),
    percent(holeShare(entry)),
    bar(["live", entry.live_bytes / widest], ["holes", entry.fragmentation_bytes / widest]),
  ]);
  return [
    tiles(
      tile("Fragmentation", bytes(heap.fragmentation_bytes), "free slots among live objects"),
      tile("Live", bytes(heap.live_bytes), "allocated and not freed"),
      tile("Compaction saves", bytes(heap.compaction_saved_bytes), "free slots that take no RAM"),
      tile("Spilled", bytes(heap.spilled_bytes), "live, and out of RAM"),
      tile("Footprint", bytes(heap.footprint_bytes), "the whole process"),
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
