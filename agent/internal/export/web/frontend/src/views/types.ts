import * as columns from "../columns";
import { type Child, h } from "../dom";
import type { Selection } from "../filter";
import { count, plural } from "../format";
import { groupBy, type Measures, total } from "../profile";
import { state, update } from "../state";
import { type Column, figureColumn, virtualTable } from "../table";
import { empty, remark } from "../widgets";

interface TypeRow extends Measures {
  name: string;
  sites: number;
}

const SUMMED = ["wasted", "live", "stale", "unreachable", "allocated", "chunks"] as const;

const COLUMNS: Column<TypeRow>[] = [
  {
    name: "Type",
    width: "minmax(200px, 2fr)",
    order: { text: ({ name }) => name },
    cell: ({ name }) => h("code", { title: name }, name),
  },
  columns.SEVERITY,
  figureColumn("Sites", "That allocate it", ({ sites }) => sites, count),
  columns.WASTED,
  columns.LIVE,
  columns.STALE,
  columns.UNREACHABLE,
  columns.FINDINGS,
  columns.ALLOCATED,
  ...columns.SCORES,
];

export function typesView({ profile, sites, span, filtered }: Selection): Child[] {
  const groups = groupBy(sites, (site) => site.type);
  const rows = [...profile.types].flatMap(([name, measures]) => {
    const group = groups.get(name);
    if (!group) return [];
    const row: TypeRow = { ...measures, name, sites: group.length };
    for (const key of SUMMED) row[key] = total(group, (site) => site[key]);
    return row;
  });
  if (rows.length === 0) {
    return [empty("No type is known", "Types come from debug information and vtables. Build the program with `-g`.")];
  }
  const untyped = groups.get("")?.length;
  return [
    ...virtualTable({
      name: "Types",
      rows,
      columns: COLUMNS,
      isTimed: Boolean(span),
      order: state.typeOrder,
      reorder: (typeOrder) => update({ typeOrder }),
      open: ({ name }) => update({ view: "sites", type: name }),
    }),
    untyped !== undefined && remark(`The type is not known for ${plural(untyped, "site")}.`),
    filtered && remark("Bytes are those of the matching sites. Scores and findings are the whole type's."),
  ];
}
